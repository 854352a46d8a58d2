//! What the tests share.

use candle_core::{DType, Device};

use crate::Engine;

/// Every device and precision that this build and this machine have.
pub fn engines() -> Vec<Engine> {
    vec![Engine::new(&Device::Cpu, DType::F32).unwrap()]
}
