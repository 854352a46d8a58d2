//! What a finished run leaves in its folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use padcod_data::write_atomically;
use padcod_metrics::Scores;
use padcod_model::CodModel;
use padcod_predict::Predictor;
use padcod_train::{MODEL_FILE, training_seconds};
use serde::{Deserialize, Serialize};

use crate::{Benchmark, Mode, Photos, Result};

const RECORD: &str = "result.json";

/// What a model costs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// The weights that training changes.
    pub trainable_params: usize,
    /// The products and convolutions for one photo; a multiply-add counts as two.
    pub flops: usize,
    /// The median time to predict one photo, without decoding it.
    pub infer_ms: f64,
    /// The time of all training steps.
    pub train_seconds: f64,
    /// Where the prediction was timed.
    pub device: String,
}

/// A finished run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Its folder, which is laid out like any run's.
    pub folder: PathBuf,
    /// What it costs.
    #[serde(flatten)]
    pub cost: Cost,
    /// Its scores on each test set.
    pub scores: Vec<Scores>,
    /// For each test set, each photo's term in those.
    #[serde(skip)]
    pub terms: Vec<Vec<Scores>>,
}

impl Outcome {
    /// The trained model's file.
    pub fn model(&self) -> PathBuf {
        self.folder.join(MODEL_FILE)
    }

    /// The name of its folder.
    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    cost: Cost,
    /// By the test set's fingerprint.
    tests: BTreeMap<String, Scored>,
}

#[derive(Serialize, Deserialize)]
struct Scored {
    scores: Scores,
    terms: Vec<Scores>,
}

impl Record {
    /// The record of a model that has just been trained in `folder`.
    pub fn new(model: &CodModel, folder: &Path) -> Result<Self> {
        let config = model.config().clone();
        let benchmark = Benchmark {
            config,
            mode: Mode::Infer,
            batch: 1,
            checkpointing: false,
            int8: false,
            warmup: 2,
            steps: 7,
        };
        let timing = benchmark.time(model)?;
        let cost = Cost {
            trainable_params: model.trainable_count(),
            flops: timing.flops,
            infer_ms: timing.median_step_ms,
            train_seconds: training_seconds(folder)?,
            device: model.engine().to_string(),
        };
        Ok(Self { cost, tests: BTreeMap::new() })
    }

    /// A damaged record counts as none, since it can be made again.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()
    }

    /// Adds the test sets that it lacks, and stores it.
    pub fn score(&mut self, model: CodModel, tests: &[Photos], folder: &Path) -> Result<()> {
        let predictor = Predictor::new(model);
        for test in tests {
            if !self.tests.contains_key(&test.fingerprint) {
                let evaluation = predictor.evaluate(test.dataset(), || ())?;
                let scored =
                    Scored { scores: evaluation.summary.scores, terms: evaluation.terms() };
                self.tests.insert(test.fingerprint.clone(), scored);
            }
        }
        Ok(write_atomically(folder.join(RECORD), |writer| {
            Ok(serde_json::to_writer(writer, self)?)
        })?)
    }

    /// `None` unless it has all of `tests`.
    pub fn outcome(self, folder: PathBuf, tests: &[Photos]) -> Option<Outcome> {
        let scored = tests.iter().map(|test| self.tests.get(&test.fingerprint));
        let (scores, terms) = scored
            .map(|scored| scored.map(|it| (it.scores, it.terms.clone())))
            .collect::<Option<_>>()?;
        Some(Outcome { folder, cost: self.cost, scores, terms })
    }
}
