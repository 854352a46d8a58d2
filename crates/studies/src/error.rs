//! The ways in which a study can fail.

use std::path::PathBuf;

/// A study, or one of its runs, that cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A grid, a study's file or a task list cannot be found or understood.
    #[error("the {kind} {path} cannot be used: {reason}")]
    File {
        /// Which of those it is.
        kind: &'static str,
        /// Its file or name.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },

    /// Photos, tasks and draws do not fit together.
    #[error("{0}")]
    Tasks(String),

    /// The study's folder holds something else.
    #[error("{0} is not empty and holds no study; choose a new or an empty folder")]
    FolderInUse(PathBuf),

    /// A file cannot be read or written, or a data set is faulty.
    #[error(transparent)]
    Data(#[from] padcod_data::Error),

    /// A model cannot be built or read.
    #[error(transparent)]
    Model(#[from] padcod_model::Error),

    /// Training failed.
    #[error(transparent)]
    Train(#[from] padcod_train::Error),

    /// Scoring failed.
    #[error(transparent)]
    Predict(#[from] padcod_predict::Error),
}

/// The result of a study.
pub type Result<T> = std::result::Result<T, Error>;
