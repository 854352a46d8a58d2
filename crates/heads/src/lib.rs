//! Heads that turn a feature pyramid into a map of logits.
//!
//! UperNet is the paper's. It compares seven more without naming them, so those here are our choice,
//! in the forms and under the keys that mmsegmentation gives them.

mod config;
mod custom;
mod danet;
mod decoder;
mod deeplab;
mod fcn;
mod pspnet;
mod segformer;
mod semantic_fpn;
mod units;
mod upernet;

pub use config::{Head, HeadConfig};
pub use custom::{CandleHead, CustomHead};
pub use decoder::{Decoder, Features, Logits};
pub use pspnet::PyramidPooling;
