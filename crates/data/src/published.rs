//! What is known of the published data sets.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::Split;
use crate::layout::is_general;

/// How a set is recognised.
enum Mark {
    /// Its files' names start with this.
    Files(&'static str),
    /// A folder above them is named after it.
    Folder,
}

/// Each set's name and mark, and the official sizes of its training and test splits.
const SETS: &[(&str, Mark, Option<usize>, Option<usize>)] = &[
    ("CAMO", Mark::Files("camourflage_"), Some(1000), Some(250)),
    ("COD10K", Mark::Files("COD10K-CAM-"), Some(3040), Some(2026)),
    ("CHAMELEON", Mark::Folder, None, Some(76)),
    ("NC4K", Mark::Folder, None, Some(4121)),
    ("DUTS-TR", Mark::Folder, Some(10_553), None),
    ("DUTS-TE", Mark::Folder, None, Some(5019)),
    ("ECSSD", Mark::Folder, None, Some(1000)),
    ("PASCAL-S", Mark::Folder, None, Some(850)),
    ("HKU-IS", Mark::Folder, None, Some(4447)),
    ("DUT-OMRON", Mark::Folder, None, Some(5168)),
];

/// How much of a published set is at hand. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Published {
    /// The set's usual name.
    pub name: &'static str,
    /// The photos found.
    pub found: usize,
    /// The official size of the split: the one that its folder names, or else the nearest in size.
    pub official: usize,
    /// Whether that is the training split.
    pub is_for_training: bool,
}

impl Published {
    /// The published sets among these stems, which lie at `path`.
    pub(crate) fn among(path: &Path, stems: &[&str]) -> Vec<Self> {
        // Folders further up may be named after anything.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let names = || path.iter().rev().map(|name| name.to_string_lossy().to_uppercase());
        let named = names().take(2).find_map(|name| Split::named_in(name.as_ref()));
        let near: Vec<_> = names().take(2).chain(names().find(|name| !is_general(name))).collect();
        let count = |&(name, ref mark, train, test): &(
            &'static str,
            Mark,
            Option<usize>,
            Option<usize>,
        )| {
            let found = match mark {
                Mark::Files(start) => {
                    stems.iter().filter(|stem| file_name(stem).starts_with(start)).count()
                }
                Mark::Folder => {
                    stems.len() * usize::from(near.iter().any(|folder| folder.starts_with(name)))
                }
            };
            let splits = [(Split::Train, train), (Split::Test, test)];
            let sizes = splits.into_iter().filter_map(|(split, size)| Some((split, size?)));
            let (split, official) =
                sizes.min_by_key(|&(split, size)| (named != Some(split), size.abs_diff(found)))?;
            (found > 0).then_some(Self {
                name,
                found,
                official,
                is_for_training: split == Split::Train,
            })
        };
        SETS.iter().filter_map(count).collect()
    }

    /// A warning, if this is nearly all of one official split and is put to the other's use.
    pub fn misuse_as(&self, split: Split) -> Option<String> {
        let (name, is_nearly_whole) =
            (self.name, self.found.abs_diff(self.official) <= self.official / 20);
        match (split, self.is_for_training) {
            (Split::Test, true) => {
                Some(format!("these are {name}'s training photos; papers report on others"))
            }
            (Split::Train, false) => Some(format!(
                "these are {name}'s test photos; a model that learns them cannot be scored on them"
            )),
            _ => None,
        }
        .filter(|_| is_nearly_whole)
    }

    /// Whether the count is the official one.
    pub(crate) fn is_whole(&self) -> bool {
        self.found == self.official
    }
}

impl fmt::Display for Published {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, found, official, is_for_training } = self;
        let split = if *is_for_training { "training" } else { "test" };
        if self.is_whole() {
            write!(f, "{name} has all {official} photos of its {split} set")
        } else {
            write!(f, "{name} has {found} photos here, and {official} in its official {split} set")
        }
    }
}

fn file_name(stem: &str) -> &str {
    stem.rsplit('/').next().unwrap_or(stem)
}

/// COD10K also has photos without camouflage. Their masks need not be empty, so only the name tells.
pub(crate) fn is_outside_benchmark(stem: &str) -> bool {
    file_name(stem).starts_with("COD10K-NonCAM-")
}

/// The super-class and the sub-class in a name such as `COD10K-CAM-1-Aquatic-3-Crab-32`.
pub fn cod10k_classes(stem: &str) -> Option<(&str, &str)> {
    match file_name(stem).split('-').collect::<Vec<_>>()[..] {
        ["COD10K", "CAM", _, super_class, _, sub_class, _] => Some((super_class, sub_class)),
        _ => None,
    }
}
