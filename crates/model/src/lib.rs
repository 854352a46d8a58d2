//! The detector of "Pre-train, Adapt and Detect" (<https://arxiv.org/abs/2307.10685>): a pretrained
//! trunk, a ViT-Adapter around it and a head; with its builder and its file format.

mod builder;
mod config;
mod error;
mod file;
mod model;
mod network;
mod preset;

pub use builder::{DropPath, ModelBuilder, ModelOptions};
pub use config::{MAX_SIZE, ModelConfig, Tuning};
pub use error::{Error, Result};
pub use file::{FORMAT_VERSION, LoadOptions};
pub use model::CodModel;
pub use padcod_adapter::AdapterConfig;
pub use padcod_backbone::{Backbone, Normalisation, Origin, TrunkConfig, WeightSet};
pub use padcod_heads::{Head, HeadConfig};
pub use preset::Preset;
