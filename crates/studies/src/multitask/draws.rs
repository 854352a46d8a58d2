//! Which tasks are targets, and which sources, when generalising across tasks.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::Deserialize;

use super::Task;
use super::tasks::PAPER_TASKS;
use crate::{Error, Result};

const MAX_DRAWS: usize = 100;
/// The targets of the paper's Table VII.
const PAPER_TARGETS: [[&str; 4]; 5] = [
    ["Insect", "Reptile", "Underwater1", "Underwater2"],
    ["Amphibian", "Bird", "Mammal", "Reptile"],
    ["Amphibian", "Artificial", "Reptile", "Underwater1"],
    ["Amphibian", "Arthropoda", "Artificial", "Bird"],
    ["Arthropoda", "Artificial", "Insect", "Mammal"],
];

/// Ways to part the tasks into targets, which are the smaller half, and sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "a number of draws, or \"paper\"")]
pub enum Draws {
    /// The paper's five, of its nine tasks.
    Paper,
    /// This many different ones from the recipe's seed, or as many as there are.
    #[serde(untagged)]
    Seeded(usize),
}

impl Default for Draws {
    fn default() -> Self {
        Self::Seeded(5)
    }
}

impl FromStr for Draws {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        if text == "paper" {
            Ok(Self::Paper)
        } else {
            text.parse().map(Self::Seeded).or(Err("give a number, or paper"))
        }
    }
}

impl Draws {
    /// Each draw's targets, as indices of `tasks`.
    pub(super) fn targets(self, tasks: &[Task], seed: u64) -> Result<Vec<BTreeSet<usize>>> {
        match self {
            Self::Paper if tasks.iter().map(|task| &task.name).eq(PAPER_TASKS) => {
                let indices = |names: &[&str; 4]| {
                    (0..tasks.len()).filter(|&task| names.contains(&PAPER_TASKS[task])).collect()
                };
                Ok(PAPER_TARGETS.iter().map(indices).collect())
            }
            Self::Paper => Err(Error::Tasks(format!(
                "the paper's draws need exactly its tasks: {}",
                PAPER_TASKS.join(", ")
            ))),
            Self::Seeded(count @ ..=MAX_DRAWS) => Ok(seeded(tasks.len(), count, seed)),
            Self::Seeded(count) => {
                Err(Error::Tasks(format!("a study has at most {MAX_DRAWS} draws, not {count}")))
            }
        }
    }
}

fn seeded(tasks: usize, count: usize, seed: u64) -> Vec<BTreeSet<usize>> {
    let draw = |attempt: usize| -> BTreeSet<usize> {
        let mut order: Vec<usize> = (0..tasks).collect();
        order.sort_by_cached_key(|task| {
            *blake3::hash(format!("{seed} {attempt} {task}").as_bytes()).as_bytes()
        });
        order[..tasks / 2].iter().copied().collect()
    };
    let mut seen = BTreeSet::new();
    (0..50 * count).map(draw).filter(|targets| seen.insert(targets.clone())).take(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeded_draws_differ_and_take_four_of_nine() {
        let draws = seeded(9, 5, 0);
        assert!(draws.iter().all(|targets| targets.len() == 4));
        assert_eq!(draws.iter().collect::<BTreeSet<_>>().len(), 5);
        assert_ne!(seeded(9, 5, 1), draws);
        assert_eq!(seeded(3, 5, 0).len(), 3);
    }
}
