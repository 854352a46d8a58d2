//! ViT-Adapter (<https://arxiv.org/abs/2205.08534>): a small convolutional pyramid that trades
//! features with a transformer's patch tokens, and ends as four maps at strides 4, 8, 16 and 32.

mod adapter;
mod deformable;
mod exchange;
mod prior;
mod pyramid;

pub use adapter::{Adapter, AdapterConfig, STAGES};
pub use pyramid::Pyramid;
