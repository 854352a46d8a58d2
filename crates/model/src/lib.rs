//! The detector of "Pre-train, Adapt and Detect" (<https://arxiv.org/abs/2307.10685>): a pretrained
//! trunk, a ViT-Adapter around it and a head; with its builder and its file format.

mod adapters;
mod builder;
mod bundled;
mod config;
mod error;
mod file;
mod model;
mod network;
mod options;
mod preset;
mod start;

pub use builder::ModelBuilder;
pub use bundled::{BUNDLED, hash_model_file};
pub use config::{MAX_SIZE, ModelConfig, SIZE_STEP, Tuning};
pub use error::{Error, Result};
pub use file::LoadOptions;
pub use model::CodModel;
pub use options::{DropPath, ModelOptions};
pub use padcod_adapter::AdapterConfig;
pub use padcod_backbone::{Backbone, Family, Normalisation, Origin, TrunkConfig, WeightSet};
pub use padcod_heads::{CandleHead, CustomHead, Features, Head, HeadConfig, Logits};
pub use preset::Preset;
