//! The ways in which prediction can fail.

use std::io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
use std::path::PathBuf;

/// A prediction that cannot be made or stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Masks would be written among the photos.
    #[error("{0} holds photos to predict; choose another folder for the masks")]
    OutputAmongInputs(PathBuf),

    /// Two photos' results would have one name.
    #[error("{} and {} would both have {output}; rename the folder of the second", photos[0].display(), photos[1].display())]
    SharedOutput {
        /// The name.
        output: PathBuf,
        /// The photos.
        photos: [PathBuf; 2],
    },

    /// A result would replace that of an earlier photo with the same name.
    #[error(
        "{0} is the result of another photo of that name; choose another folder for these photos"
    )]
    OfAnotherPhoto(PathBuf),

    /// The inputs hold nothing but earlier results.
    #[error("the inputs hold only masks that padcod wrote; give the photos")]
    OnlyMasks,

    /// An option is out of range, or does not fit the model.
    #[error("{0}")]
    Setting(String),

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

impl Error {
    /// Whether every other photo would fail in the same way.
    pub(crate) fn is_of_the_disk(&self) -> bool {
        let Self::Data(padcod_data::Error::Write { cause, .. }) = self else { return false };
        matches!(cause.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem)
    }
}

/// The result of a prediction.
pub type Result<T> = std::result::Result<T, Error>;
