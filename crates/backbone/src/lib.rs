//! Pretrained vision transformers as trunks: the known weight sets, their files, and the network.

mod attention;
mod backbone;
mod block;
mod catalog;
mod config;
mod embedding;
mod error;
mod family;
mod hub;
mod keys;
mod locate;
mod normalisation;
mod notes;
mod pretrained;
mod trunk;
mod windows;

pub use backbone::Backbone;
pub use catalog::WeightSet;
pub use config::TrunkConfig;
pub use error::{Error, Result};
pub use family::Family;
pub use normalisation::Normalisation;
pub use notes::METADATA_KEY;
pub use pretrained::{Origin, Pretrained};
pub use trunk::{STRIDE, Tokens, Trunk};

type Tensors = std::collections::HashMap<String, candle_core::Tensor>;
