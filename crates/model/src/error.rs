//! The ways in which building, loading or saving a model can fail.

use std::path::PathBuf;

use crate::file::FORMAT_VERSION;

/// A model that cannot be built, loaded or saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range.
    #[error("{0}")]
    Setting(String),

    /// A safetensors file that padcod did not write, or whose description of itself is damaged.
    #[error(
        "{path} is not a padcod model ({reason}); give the model.safetensors that training wrote"
    )]
    NotAModel {
        /// The file.
        path: PathBuf,
        /// What gives it away.
        reason: String,
    },

    /// The bundled model was asked of a build without it.
    #[error(
        "this padcod was built without its `bundled-model` feature; turn that on, or give a model's file"
    )]
    NotBundled,

    /// A file from a later release.
    #[error(
        "{path} has format version {version}, and this padcod reads up to {FORMAT_VERSION}; upgrade padcod"
    )]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: u32,
    },

    /// The backbone cannot be found, fetched or read.
    #[error(transparent)]
    Backbone(#[from] padcod_backbone::Error),

    /// The device failed, or a weight file is damaged.
    #[error(transparent)]
    Ops(#[from] padcod_ops::Error),

    /// The model file cannot be written.
    #[error(transparent)]
    Write(#[from] padcod_data::Error),
}

/// The result of building, loading or saving a model.
pub type Result<T> = std::result::Result<T, Error>;
