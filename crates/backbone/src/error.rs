//! The ways in which pretrained weights can fail to load.

use std::path::PathBuf;

use crate::WeightSet;

/// A backbone that cannot be found, fetched or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is neither a known name nor a path.
    #[error(
        "there is no backbone or file named `{name}`; the nearest name is `{nearest}`, and all \
         are: {}", WeightSet::ALL.iter().map(|set| set.name).collect::<Vec<_>>().join(", ")
    )]
    UnknownName {
        /// What was asked for.
        name: String,
        /// The known name most like it.
        nearest: &'static str,
    },

    /// The weights are not cached, and the hub did not deliver them.
    #[error(
        "cannot fetch {repository} ({cause}); if the name is right, download \
         https://huggingface.co/{repository}/resolve/main/model.safetensors on another machine and \
         give its path as the backbone"
    )]
    Download {
        /// The repository on the hub.
        repository: String,
        /// Why it failed.
        cause: String,
    },

    /// The weights are not on the hub, and not where padcod looks for them.
    #[error(
        "{name} is not on the Hugging Face hub; download {address}, and save it as {place} or give \
         its path as the backbone"
    )]
    NotOnTheHub {
        /// The named set.
        name: &'static str,
        /// Where its file is published.
        address: &'static str,
        /// Where padcod looks for it.
        place: PathBuf,
    },

    /// The path leads to no file.
    #[error(
        "there is no backbone file {0}; give --backbone the place where it lies now, a name from \
         `padcod list`, or timm/NAME, the only kind that is fetched from the hub"
    )]
    NoFile(PathBuf),

    /// The file, or one beside it that describes it, cannot be read.
    #[error("cannot read {path}: {cause}")]
    Read {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: std::io::Error,
    },

    /// The file holds something else than a plain ViT.
    #[error("{path} is not a plain ViT, BEiT, Uni-Perceiver, DINOv2 or DINOv3: {reason}")]
    NotAVit {
        /// The file.
        path: PathBuf,
        /// What gives it away.
        reason: String,
    },

    /// The file is not the one that a model was trained on.
    #[error("{path} is not the backbone that this model was trained on; give a copy of {expected}")]
    OtherWeights {
        /// The file that was offered.
        path: PathBuf,
        /// The one that is needed, with its hash.
        expected: String,
    },

    /// The local backbone that a model was trained on is no longer where it was.
    #[error(
        "this model was trained on the backbone {0}, which is gone; give the path of a copy with --backbone"
    )]
    Moved(PathBuf),

    /// The file cannot be read, or its tensors do not fit.
    #[error(transparent)]
    File(#[from] padcod_ops::Error),
}

/// The result of loading a backbone.
pub type Result<T> = std::result::Result<T, Error>;
