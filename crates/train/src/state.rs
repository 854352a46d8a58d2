//! What a checkpoint holds.

use padcod_model::CodModel;
use padcod_ops::Ranks;
use serde::{Deserialize, Serialize};

use crate::run_folder::RunFolder;
use crate::{Result, Stepper, TrainConfig, Validation};

const MOMENTS: [&str; 2] = ["adam_mean", "adam_square"];

/// How far a run has come. The position in the data follows from `step`.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    pub step: u64,
    pub skipped: u64,
    pub best: Option<Validation>,
    /// The data set's fingerprint.
    pub data: String,
    /// The ranks beside the first.
    #[serde(default)]
    pub other_ranks: usize,
}

pub struct State {
    pub model: CodModel,
    pub stepper: Stepper,
    pub progress: Progress,
}

impl State {
    pub fn save(&self, folder: &RunFolder) -> Result<()> {
        let moments = MOMENTS.map(String::from).into_iter().zip(self.stepper.optimiser.moments()?);
        Ok(self.model.save_checkpoint(
            &folder.checkpoint(),
            serde_json::json!(self.progress),
            moments.collect(),
        )?)
    }

    pub fn expect_same_on(&self, ranks: &Ranks, config: &TrainConfig) -> Result<()> {
        let backbone = self.model.origin().map(|origin| &origin.hash);
        let all = serde_json::json!([
            self.progress,
            config,
            self.model.config(),
            backbone,
            self.model.engine().device().is_cpu()
        ]);
        let own = blake3::hash(all.to_string().as_bytes());
        if ranks.any(ranks.of_the_first(own.as_bytes()) != own.as_bytes()) {
            let reason = "their settings, photos, devices or checkpoints differ; the run's folder must be shared";
            return Err(padcod_ops::Error::Ranks(reason.into()).into());
        }
        Ok(())
    }

    pub fn restore(&mut self, folder: &RunFolder) -> Result<()> {
        let (progress, mut tensors) = self.model.restore(&folder.checkpoint())?;
        let (Ok(progress), [Some(mean), Some(square)]) =
            (serde_json::from_value::<Progress>(progress), MOMENTS.map(|key| tensors.remove(key)))
        else {
            return Err(folder.differs("its checkpoint has no training state".into()));
        };
        if progress.data != self.progress.data {
            return Err(folder.differs("its photos or masks were not these".into()));
        }
        let [then, now] =
            [&progress, &self.progress].map(|progress| progress.other_ranks.saturating_add(1));
        if then != now {
            return Err(folder.differs(format!("it had {then} ranks, and this has {now}")));
        }
        self.stepper
            .optimiser
            .restore(progress.step.saturating_sub(progress.skipped), &[mean, square])?;
        self.progress = progress;
        Ok(())
    }
}
