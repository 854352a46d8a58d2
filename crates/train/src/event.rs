//! What a run reports as it goes. Each event is also one line of its log.

use padcod_metrics::{Metric, Scores};
use serde::{Deserialize, Serialize};

/// Something that has happened in a run. `step` counts the updates made so far.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The data has been checked, and training begins or resumes.
    Start(Start),
    /// One update.
    Step {
        /// Updates so far, this one included.
        step: u64,
        /// The mean loss of its batches.
        loss: f32,
        /// Its learning rate.
        lr: f64,
        /// The gradient's norm before clipping. If that is not finite, the update was skipped.
        gradient_norm: f32,
        /// How long it took, waiting for photos included.
        seconds: f64,
        /// The stems of its photos; of several ranks, those of the first.
        photos: Vec<String>,
    },
    /// The held-out photos have been scored.
    Validation(Validation),
    /// The checkpoint has been written.
    Checkpoint {
        /// Updates so far.
        step: u64,
    },
}

impl Event {
    /// Its step and its numbers under TensorBoard's tags, if it has any.
    pub(crate) fn scalars(&self) -> Option<(u64, Vec<(String, f64)>)> {
        match *self {
            Self::Step { step, loss, lr, gradient_norm, seconds, .. } => {
                let named = [
                    ("loss", loss.into()),
                    ("lr", lr),
                    ("gradient_norm", gradient_norm.into()),
                    ("seconds", seconds),
                ];
                Some((step, named.map(|(name, value)| (format!("train/{name}"), value)).into()))
            }
            Self::Validation(Validation { step, scores }) => {
                let tagged =
                    |&metric: &Metric| (format!("validation/{}", metric.key()), scores[metric]);
                Some((step, Metric::ALL.iter().map(tagged).collect()))
            }
            _ => None,
        }
    }
}

/// The extent of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Start {
    /// Updates made before this start.
    pub step: u64,
    /// Updates in the whole run.
    pub steps: u64,
    /// Updates in one epoch.
    pub steps_per_epoch: u64,
    /// Photos trained on.
    pub training_photos: usize,
    /// Photos held out.
    pub validation_photos: usize,
    /// Masks without an object.
    pub empty_masks: usize,
    /// Masks that are resized to their photo.
    pub resized_masks: usize,
    /// The precision of products: `f32` or `bf16`.
    pub dtype: &'static str,
}

/// The scores of the held-out photos at one point of a run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Validation {
    /// Updates so far.
    pub step: u64,
    /// The means over the photos.
    #[serde(flatten)]
    pub scores: Scores,
}
