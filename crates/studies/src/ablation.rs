//! An ablation: each variant of a recipe trained on the same photos, and scored on the same others.

use std::fmt;
use std::ops::ControlFlow;

use padcod_train::{Event, Recipe};
use serde_json::Value;

use crate::{Error, Job, Outcome, Photos, Result, Runner};

/// One run of a [grid](crate::Grid).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variant {
    /// All its settings.
    pub recipe: Recipe,
    /// Those that the grid varies, as pairs of key and value.
    pub settings: Vec<(String, String)>,
}

impl Variant {
    pub(crate) fn new(recipe: Recipe, keys: &[String]) -> Self {
        let tables = serde_json::json!(recipe);
        let setting = |key: &String| {
            let text = match &tables[Recipe::table_of(key).unwrap_or_default()][key] {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            (key.clone(), text)
        };
        Self { settings: keys.iter().map(setting).collect(), recipe }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings: Vec<_> =
            self.settings.iter().map(|(key, value)| format!("{key} {value}")).collect();
        f.write_str(
            if settings.is_empty() { "the recipe".into() } else { settings.join(", ") }.as_str(),
        )
    }
}

/// Variants, with the photos to train and score them on.
pub struct Ablation {
    /// The heading of the report.
    pub title: String,
    /// The runs.
    pub variants: Vec<Variant>,
    /// What they train on.
    pub data: Photos,
    /// The names of the test sets.
    pub test_names: Vec<String>,
    /// The test sets.
    pub tests: Vec<Photos>,
}

/// What an ablation reports as it goes. Runs are counted from 0.
#[non_exhaustive]
pub enum Progress<'a> {
    /// A run that had not been finished begins, or resumes.
    Begins(usize),
    /// Something has happened in it.
    Training(&'a Event),
    /// Another process is doing this run, so it is passed over.
    Elsewhere(usize),
    /// A run has failed or cannot start, and the others go on.
    Failed(usize, &'a Error),
}

/// How far each of an ablation's variants has come.
#[non_exhaustive]
pub struct Results {
    /// For each variant, its outcome if it is finished.
    pub outcomes: Vec<Option<Outcome>>,
    /// The runs that had been finished before.
    pub skipped: usize,
    /// The runs that failed, each with its error.
    pub failed: Vec<(usize, Error)>,
}

impl Ablation {
    /// What has been finished so far, and which runs cannot start for want of a file.
    pub fn results(&self, runner: &Runner) -> Results {
        let mut failed = Vec::new();
        let look_up = |(index, variant)| {
            runner
                .finished(self.job(variant))
                .map_err(|error| failed.push((index, error)))
                .ok()
                .flatten()
        };
        let outcomes: Vec<_> = self.variants.iter().enumerate().map(look_up).collect();
        Results { skipped: outcomes.iter().flatten().count(), outcomes, failed }
    }

    /// Does the runs that are not finished, and writes `results.csv` and `report.html` after each.
    /// If `observer` breaks, the current run writes a checkpoint, and the next call goes on from it.
    pub fn run(
        &self,
        runner: &Runner,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Results> {
        let mut results = self.results(runner);
        self.write_tables(runner.claim()?, &results)?;
        for (index, error) in &results.failed {
            let _ = observer(Progress::Failed(*index, error));
        }
        for (index, variant) in self.variants.iter().enumerate() {
            if results.outcomes[index].is_some()
                || results.failed.iter().any(|failed| failed.0 == index)
            {
                continue;
            }
            if observer(Progress::Begins(index)).is_break() {
                break;
            }
            match runner.run(self.job(variant), |event| observer(Progress::Training(event))) {
                Ok(None) => break,
                Ok(outcome) => results.outcomes[index] = outcome,
                Err(Error::Train(padcod_train::Error::Locked(_))) => {
                    let _ = observer(Progress::Elsewhere(index));
                }
                Err(error) => {
                    let _ = observer(Progress::Failed(index, &error));
                    results.failed.push((index, error));
                }
            }
            self.write_tables(runner.claim()?, &results)?;
        }
        // Other processes may have finished some meanwhile.
        for (outcome, variant) in
            results.outcomes.iter_mut().zip(&self.variants).filter(|(outcome, _)| outcome.is_none())
        {
            *outcome = runner.finished(self.job(variant)).ok().flatten();
        }
        self.write_tables(runner.claim()?, &results)?;
        Ok(results)
    }

    fn job<'a>(&'a self, variant: &'a Variant) -> Job<'a> {
        Job { recipe: &variant.recipe, data: &self.data, tests: &self.tests }
    }
}
