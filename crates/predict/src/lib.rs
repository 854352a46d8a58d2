//! From photos to masks at the photos' own sizes: one at a time, or whole folders.

mod error;
mod folder;
mod predictor;
mod stamp;
mod workers;

pub use error::{Error, Result};
pub use folder::{FolderOutcome, PredictionPlan};
pub use predictor::Predictor;
