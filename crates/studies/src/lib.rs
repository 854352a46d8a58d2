//! Studies of padcod: grids of training runs with their tables, and the time and memory of a step.

mod ablation;
mod error;
mod grid;
mod runner;
mod synthetic;
mod tables;
mod timing;

pub use ablation::{Ablation, Progress, Results, Variant};
pub use error::{Error, Result};
pub use grid::{Grid, NamedGrid};
pub use runner::{Cost, Job, Outcome, Photos, Runner};
pub use timing::{Benchmark, KernelTotal, Mode, Timing, WeightCounts};
