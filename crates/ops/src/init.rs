//! Starting values of parameters.

use std::sync::Arc;

use candle_core::{Device, Tensor};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::Result;

/// How a parameter starts when no file gives it.
#[derive(Clone, Debug)]
pub enum Init {
    /// The same number everywhere.
    Constant(f32),
    /// Normal around zero, with this standard deviation.
    Normal(f32),
    /// Normal, with this mean and standard deviation.
    NormalAround(f32, f32),
    /// Uniform between two bounds.
    Uniform(f32, f32),
    /// These numbers, in row-major order.
    Values(Arc<[f32]>),
}

impl Init {
    /// He's rule by fan-out, for a convolution whose every input feeds `fan_out` outputs.
    pub fn fan_out(fan_out: usize) -> Self {
        Self::Normal((2.0 / fan_out as f32).sqrt())
    }

    /// Glorot's uniform rule for a linear layer.
    pub fn glorot(inputs: usize, outputs: usize) -> Self {
        let bound = (6.0 / (inputs + outputs) as f32).sqrt();
        Self::Uniform(-bound, bound)
    }

    /// A CPU tensor that depends only on the arguments, not on what else was drawn or on threads.
    pub fn draw(&self, dims: &[usize], seed: u64, name: &str) -> Result<Tensor> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(
            name.bytes().fold(0, |hash: u64, byte| hash.wrapping_mul(257) ^ byte as u64),
        );
        let each = 0..dims.iter().product::<usize>();
        let values: Vec<f32> = match self {
            Self::Constant(value) => vec![*value; each.len()],
            Self::Normal(std) => each.map(|_| std * rng.sample::<f32, _>(StandardNormal)).collect(),
            Self::NormalAround(mean, std) => {
                each.map(|_| mean + std * rng.sample::<f32, _>(StandardNormal)).collect()
            }
            Self::Uniform(low, high) => {
                each.map(|_| low + (high - low) * rng.random::<f32>()).collect()
            }
            Self::Values(values) => values.to_vec(),
        };
        Ok(Tensor::from_vec(values, dims, &Device::Cpu)?)
    }
}
