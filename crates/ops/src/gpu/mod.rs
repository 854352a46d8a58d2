//! The kernels on a GPU, as launches of the code in `kernels/` and as matrix products.
//!
//! Nothing here knows CUDA's API. So the tests can run all of it without a GPU, on an emulator
//! that compiles the same code for the host.

mod attention;
mod elementwise;
#[cfg(all(any(test, feature = "testing"), target_os = "linux"))]
#[allow(unsafe_code)]
pub mod emulator;
mod launch;
mod norms;
pub mod product;
mod sampling;
mod training;
mod windows;

use crate::op::convolution::Convolution;
use crate::{Engine, Result};
pub use launch::Launch;
pub use product::Product;

pub(crate) trait Gpu {
    /// The product name.
    fn name(&self) -> &str;

    fn launch(&self, launch: Launch) -> Result<()>;

    fn multiply(&self, product: Product, engine: &Engine) -> Result<()>;

    /// Called only where the backend says that it convolves directly.
    fn convolve(&self, _: Convolution, _: &Engine) -> Result<()> {
        Err(crate::Error::Unsupported("this GPU backend has no convolution of its own".into()))
    }
}

pub(crate) trait OnGpu {
    fn on_gpu(self, gpu: &dyn Gpu, engine: &Engine) -> Result<()>;
}
