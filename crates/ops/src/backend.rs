//! The one place that tells devices apart.

use candle_core::{DType, Device, Tensor};

use crate::pool::Allocation;
use crate::{Array, Engine, Error, PeakMemory, Result, cpu};

/// A piece of work with an implementation on each device. Operations are written in these.
pub(crate) trait Kernel: cpu::OnCpu {
    /// Arithmetic in products and convolutions; a multiply-add counts as two.
    fn flops(&self) -> usize {
        0
    }
}

#[derive(Clone)]
pub(crate) enum Backend {
    Cpu,
}

impl Backend {
    pub fn new(device: &Device, dtype: DType) -> Result<Self> {
        match (device, dtype) {
            (Device::Cpu, DType::F32) => Ok(Self::Cpu),
            _ => Err(Error::Unsupported(format!(
                "cannot compute in {} on {:?}; use f32 on the CPU",
                dtype.as_str(),
                device.location()
            ))),
        }
    }

    pub fn fastest_dtype(_: &Device) -> Result<DType> {
        Ok(DType::F32)
    }

    pub fn name(&self) -> &'static str {
        "CPU"
    }

    pub fn gpu_name(&self) -> Option<&str> {
        None
    }

    pub fn peak_memory(&self) -> PeakMemory {
        PeakMemory { bytes: cpu::peak_resident_bytes(), kind: "process_rss" }
    }

    /// Whether a cheap result is better computed again in the backward pass than kept for it.
    pub fn prefers_recomputing(&self) -> bool {
        true
    }

    /// Whether there is a convolution kernel that beats unfolding the input for a product.
    pub fn convolves_directly(&self, stride: usize, _channels: [usize; 2]) -> bool {
        stride == 1
    }

    pub fn allocate(&self, bytes: usize) -> Option<Allocation> {
        cpu::allocate(bytes)
    }

    pub fn address_of(&self, tensor: &Tensor) -> Result<usize> {
        cpu::address_of(tensor)
    }

    pub fn run(&self, kernel: impl Kernel, engine: &Engine) -> Result<()> {
        kernel.on_cpu(engine)
    }

    pub fn clear(&self, array: &mut Array) -> Result<()> {
        cpu::clear(array);
        Ok(())
    }

    pub fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
