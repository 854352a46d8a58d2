//! The ways in which an operation can fail.

use std::path::PathBuf;

/// A failure of an operation or of the device under it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An operation was given arrays that do not fit together.
    #[error("{operation} needs {expected}, but got the shape {found:?}")]
    Shape {
        /// The operation that refused.
        operation: &'static str,
        /// What it needs.
        expected: String,
        /// What it was given.
        found: Vec<usize>,
    },

    /// The device has no room for another array.
    #[error(
        "the {device} ran out of memory with {} MiB in use; lower the batch (and accumulate \
         gradients to make up for it), the input size or the head's width",
        .held >> 20
    )]
    OutOfMemory {
        /// "CPU" or "GPU".
        device: &'static str,
        /// Bytes that the pool held when it failed to grow.
        held: usize,
    },

    /// The device cannot do what was asked, for the reason given.
    #[error("{0}")]
    Unsupported(String),

    /// A weight file cannot be opened.
    #[error("cannot read {path}: {source}; give the path of a .safetensors file")]
    Read {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },

    /// A weight file is cut short or in another format.
    #[error(
        "{path} is not a whole safetensors file ({cause}); if it is meant to be one, download or \
         copy it again"
    )]
    NotSafetensors {
        /// The file.
        path: PathBuf,
        /// What the reader found.
        cause: String,
    },

    /// A weight file holds other tensors than the model has.
    #[error("{path} is not the right weight file for this model: {}", abridged(.faults))]
    WrongTensors {
        /// The file.
        path: PathBuf,
        /// Each missing, misshapen or unused tensor.
        faults: Vec<String>,
    },

    /// A failure inside candle.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

fn abridged(faults: &[String]) -> String {
    match faults.split_at_checked(12) {
        Some((shown, rest @ [_, ..])) => format!("{}; and {} more", shown.join("; "), rest.len()),
        _ => faults.join("; "),
    }
}

/// The result of an operation.
pub type Result<T> = std::result::Result<T, Error>;
