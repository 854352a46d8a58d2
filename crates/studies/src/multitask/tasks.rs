//! Sorting training and test photos into tasks.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use padcod_data::{Dataset, Pair, cod10k_classes, first_of};

use super::TaskList;
use super::list::{Key, Row, folded, is_same};
use crate::{Error, Photos, Result};

/// The paper's nine tasks.
pub const PAPER_TASKS: [&str; 9] = [
    "Amphibian",
    "Arthropoda",
    "Artificial",
    "Bird",
    "Insect",
    "Mammal",
    "Reptile",
    "Underwater1",
    "Underwater2",
];
/// Every task is scored on every other.
const MAX_TASKS: usize = 100;
const VALIDATION_PHOTOS: usize = 100;

/// One kind of photo.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Task {
    /// Its name.
    pub name: String,
    /// What is learnt from.
    pub train: Photos,
    /// What is reported on.
    pub test: Photos,
    /// Up to 100 of the training photos. The other tasks' adapters have not seen them, so they choose
    /// the group, and no photo has to be held out.
    pub validation: Photos,
}

/// From two to 100 tasks, in the order of their names, each with photos to train and to test on.
#[derive(Clone, Debug)]
pub struct Tasks {
    tasks: Vec<Task>,
    remarks: Vec<String>,
}

/// By each task's folded name: its first spelling, and its training and test pairs.
#[derive(Default)]
struct Piles(BTreeMap<String, (String, [Vec<Pair>; 2])>);

impl Piles {
    fn of(&mut self, task: &str) -> &mut [Vec<Pair>; 2] {
        let name = PAPER_TASKS.into_iter().find(|name| is_same(name, task)).unwrap_or(task);
        &mut self.0.entry(folded(task)).or_insert_with(|| (name.into(), Default::default())).1
    }
}

impl Tasks {
    /// Each photo's task is the first folder of its stem, as [`Dataset::open_nested`] gives it.
    pub fn by_folder(train: &Dataset, test: &Dataset) -> Result<Self> {
        let (mut piles, mut loose) = (Piles::default(), BTreeSet::new());
        for (split, pair) in pairs(train, test) {
            match pair.stem.split_once('/') {
                Some((folder, _)) => piles.of(folder)[split].push(pair.clone()),
                None => drop(loose.insert(pair.stem.clone())),
            }
        }
        refuse(
            "without a task list, each task needs a sub-folder, and these photos lie in none",
            loose,
        )?;
        Self::of(piles, Vec::new())
    }

    /// Each photo's task is in one of the lists. A photo that is in none is left out, and
    /// [named](Self::remarks).
    pub fn by_lists(train: &Dataset, test: &Dataset, lists: &[TaskList]) -> Result<Self> {
        let rows: Vec<Vec<Row>> = lists.iter().map(TaskList::rows).collect::<Result<_>>()?;
        let (mut piles, mut by_name) = (Piles::default(), HashMap::<_, Vec<&Row>>::new());
        for row in rows.iter().flatten() {
            by_name.entry((row.key, folded(&row.name))).or_default().push(row);
            row.task.iter().for_each(|task| _ = piles.of(task));
        }

        let (mut used, mut unlisted, mut twice, mut taskless) =
            (HashSet::new(), BTreeSet::new(), BTreeSet::new(), 0);
        for (split, pair) in pairs(train, test) {
            let names: Vec<_> =
                names_of(pair).into_iter().filter(|name| by_name.contains_key(name)).collect();
            let mut tasks: Vec<_> = names
                .iter()
                .flat_map(|name| &by_name[name])
                .map(|row| row.task.as_deref())
                .collect();
            tasks.dedup_by_key(|task| task.map(folded));
            match tasks[..] {
                [] => drop(unlisted.insert(pair.stem.clone())),
                [None] => taskless += 1,
                [Some(task)] => piles.of(task)[split].push(pair.clone()),
                _ => {
                    let tasks: Vec<_> = tasks.iter().map(|task| task.unwrap_or("none")).collect();
                    twice.insert(format!("{} ({})", pair.stem, tasks.join(" and ")));
                }
            }
            used.extend(names);
        }
        let unknown = |is_required: bool| -> BTreeSet<String> {
            let rows =
                by_name.iter().filter(|(name, _)| !used.contains(name)).flat_map(|(_, rows)| rows);
            rows.filter(|row| row.is_required == is_required && row.task.is_some())
                .map(|row| row.name.clone())
                .collect()
        };
        refuse("a photo can have only one task, and these have more", twice)?;
        refuse(
            "the task list has stems that no training or test photo has; remove them, or add their folder",
            unknown(true),
        )?;

        let remarks = [
            naming("these photos are in no task list, and are left out", &unlisted),
            naming("these rows of a task list have no photo here", &unknown(false)),
            (taskless > 0).then(|| {
                format!(
                    "{taskless} photos are listed without a task of this study, and are left out"
                )
            }),
        ];
        Self::of(piles, remarks.into_iter().flatten().collect())
    }

    fn of(Piles(piles): Piles, mut remarks: Vec<String>) -> Result<Self> {
        for (split, purpose) in ["train", "test"].into_iter().enumerate() {
            let empty = piles
                .values()
                .filter(|(_, pairs)| pairs[split].is_empty())
                .map(|(name, _)| name.clone());
            refuse(&format!("these tasks have no photo to {purpose} on"), empty.collect())?;
        }
        if !(2..=MAX_TASKS).contains(&piles.len()) {
            return Err(Error::Tasks(format!(
                "a study has from 2 to {MAX_TASKS} tasks, not {}",
                piles.len()
            )));
        }
        let copies = Copies::among(&piles)?;
        remarks.extend(naming(
            "these test photos are also trained on, which flatters their scores",
            &copies.tested,
        ));
        remarks.extend(naming("these training photos are in two tasks", &copies.in_two_tasks));
        let task = |(name, pairs): (String, [Vec<Pair>; 2])| {
            let [train, test] = pairs.map(|pairs| Dataset::join([Dataset::from_iter(pairs)]));
            let unique = train.pairs().iter().filter(|pair| !copies.files.contains(&pair.photo));
            let unseen = Some(unique.cloned().collect::<Dataset>())
                .filter(|set| !set.is_empty())
                .unwrap_or(train.clone());
            let spare = 1.0 - VALIDATION_PHOTOS.min(unseen.len()) as f64 / unseen.len() as f64;
            let validation = Photos::new(unseen.split(spare, 0)?.0)?;
            Ok(Task { name, train: Photos::new(train)?, test: Photos::new(test)?, validation })
        };
        Ok(Self { tasks: piles.into_values().map(task).collect::<Result<_>>()?, remarks })
    }

    /// What was left out or occurs twice, for a user to know.
    pub fn remarks(&self) -> &[String] {
        &self.remarks
    }
}

impl std::ops::Deref for Tasks {
    type Target = [Task];

    fn deref(&self) -> &[Task] {
        &self.tasks
    }
}

/// Photos whose very file is also in another task, or in the other split.
#[derive(Default)]
struct Copies {
    files: HashSet<PathBuf>,
    tested: BTreeSet<String>,
    in_two_tasks: BTreeSet<String>,
}

impl Copies {
    fn among(piles: &BTreeMap<String, (String, [Vec<Pair>; 2])>) -> Result<Self> {
        let (mut copies, mut first_learnt) = (Self::default(), HashMap::new());
        for (is_test, (task, pairs)) in [false, true]
            .into_iter()
            .flat_map(|is_test| piles.values().map(move |pile| (is_test, pile)))
        {
            for pair in &pairs[usize::from(is_test)] {
                let hash = pair.photo_hash()?;
                if !is_test {
                    first_learnt.entry(hash).or_insert((task, pair));
                }
                let Some((_, first)) =
                    first_learnt.get(&hash).filter(|(other, _)| is_test || *other != task)
                else {
                    continue;
                };
                copies.files.extend([first.photo.clone(), pair.photo.clone()]);
                if is_test {
                    copies.tested.insert(pair.stem.clone());
                } else {
                    copies.in_two_tasks.insert(format!("{} as {}", first.stem, pair.stem));
                }
            }
        }
        Ok(copies)
    }
}

/// Each pair after its split: 0 for training, 1 for testing.
fn pairs<'a>(train: &'a Dataset, test: &'a Dataset) -> impl Iterator<Item = (usize, &'a Pair)> {
    [train, test]
        .into_iter()
        .enumerate()
        .flat_map(|(split, set)| set.pairs().iter().map(move |pair| (split, pair)))
}

/// What a list may call a photo: its stem, with or without its folder and extension, or its sub-class.
fn names_of(pair: &Pair) -> Vec<(Key, String)> {
    let extension = pair.photo.extension().unwrap_or_default().to_string_lossy();
    let stems =
        [Some(&*pair.stem), pair.stem.rsplit_once('/').map(|(_, name)| name)].into_iter().flatten();
    let stems = stems
        .flat_map(|stem| [stem.into(), format!("{stem}.{extension}")])
        .map(|stem| (Key::Stem, stem));
    let sub_class =
        cod10k_classes(&pair.stem).map(|(_, sub_class)| (Key::SubClass, sub_class.into()));
    stems.chain(sub_class).map(|(key, name): (_, String)| (key, folded(&name))).collect()
}

fn refuse(fault: &str, names: BTreeSet<String>) -> Result<()> {
    naming(fault, &names).map_or(Ok(()), |message| Err(Error::Tasks(message)))
}

/// `None` if there are no names.
fn naming(subject: &str, names: &BTreeSet<String>) -> Option<String> {
    (!names.is_empty()).then(|| format!("{subject}: {}", first_of(names.iter(), 20).join(", ")))
}
