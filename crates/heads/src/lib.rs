//! Heads that turn a feature pyramid into a map of logits.

mod units;
mod upernet;

use padcod_ops::{Context, ParamBuilder, Result, Value};
use serde::{Deserialize, Serialize};
pub use upernet::PyramidPooling;

/// The built-in heads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Head {
    /// Pooled context, a top-down pyramid and one fusion: the paper's head.
    #[default]
    UperNet,
}

impl Head {
    /// Every built-in head.
    pub const ALL: &[Self] = &[Self::UperNet];
}

/// The kind and size of a head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeadConfig {
    /// Which head.
    pub kind: Head,
    /// Its inner width.
    pub channels: usize,
    /// The share of channels dropped ahead of the classifier in training.
    pub dropout: f32,
}

/// What every head does.
pub trait Decoder: Send + Sync {
    /// Maps at strides 4, 8, 16 and 32 to f32 logits (batch, rows, columns, 1), on any grid.
    fn forward(&self, cx: &Context, features: &[Value; 4]) -> Result<Value>;
}

impl HeadConfig {
    /// Declares the head, for features that are `width` channels wide.
    pub fn build(&self, width: usize, vb: &ParamBuilder) -> Box<dyn Decoder> {
        match self.kind {
            Head::UperNet => Box::new(upernet::UperNet::new(self, width, vb)),
        }
    }
}
