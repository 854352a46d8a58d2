//! For padcod's own tests.

use candle_core::{DType, Device};

use crate::{DeviceChoice, Engine};

/// The CPU and the GPU, in each precision. Without a GPU, its emulator stands in.
pub fn engines() -> Vec<Engine> {
    let mut engines =
        [DType::F32, DType::BF16].map(|dtype| Engine::new(&Device::Cpu, dtype).unwrap()).to_vec();
    let device = DeviceChoice::Auto.open().unwrap();
    if device.is_cuda() {
        engines.push(Engine::new(&device, DType::F32).unwrap());
        engines.extend(Engine::new(&device, DType::BF16));
        return engines;
    }
    assert!(std::env::var_os("PADCOD_REQUIRE_GPU").is_none(), "no GPU");
    #[cfg(target_os = "linux")]
    for dtype in [DType::F32, DType::BF16] {
        engines.push(Engine::on(
            std::sync::Arc::new(crate::gpu::emulator::Emulator),
            &device,
            dtype,
        ));
    }
    engines
}
