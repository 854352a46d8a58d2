//! Measurements of padcod: the time and memory of a training or inference step.

mod synthetic;
mod timing;

pub use timing::{Benchmark, KernelTotal, Mode, Timing, WeightCounts};
