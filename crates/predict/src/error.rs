//! The ways in which prediction can fail.

use std::path::PathBuf;

/// A prediction that cannot be made or stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Masks would be written among the photos.
    #[error("{0} holds photos to predict; choose another folder for the masks")]
    OutputAmongInputs(PathBuf),

    /// A mask would replace a file that is not one of padcod's masks.
    #[error(
        "{0} exists and is not a mask as padcod wrote it; move it, or choose another folder for the masks"
    )]
    WouldOverwrite(PathBuf),

    /// The inputs hold nothing but earlier results.
    #[error("the inputs hold only masks that padcod wrote; give the photos")]
    OnlyMasks,

    /// The folder for the masks cannot be made.
    #[error("cannot make the folder {path}: {source}")]
    Folder {
        /// The folder.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },

    /// int8 was asked of a fully tuned model.
    #[error("int8 is for a frozen backbone, and this model's was tuned; predict without it")]
    NoFrozenTrunk,

    /// The model gave something other than numbers.
    #[error("the model's output is not finite; its weights are damaged, or its training diverged")]
    NotFinite,

    /// The system gave no more threads.
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),

    /// A photo or a mask cannot be read or written.
    #[error(transparent)]
    Data(#[from] padcod_data::Error),

    /// The device failed.
    #[error(transparent)]
    Ops(#[from] padcod_ops::Error),

    /// The predictions cannot be scored.
    #[error(transparent)]
    Report(#[from] padcod_report::Error),
}

/// The result of a prediction.
pub type Result<T> = std::result::Result<T, Error>;
