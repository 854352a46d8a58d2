//! Pretrained vision transformers as trunks: the known weight sets, their files, and the network.

mod block;
mod catalog;
mod error;
mod hub;
mod pretrained;
mod trunk;

pub use catalog::{Backbone, Normalisation, WeightSet};
pub use error::{Error, Result};
pub use pretrained::{Origin, Pretrained};
pub use trunk::{PATCH, Trunk, TrunkConfig};
