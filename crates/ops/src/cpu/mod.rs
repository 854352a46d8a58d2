//! The kernels on the CPU: threaded by rayon, with SIMD chosen at run time. Arrays are f32 at any
//! precision; only the operands of products are rounded.
//!
//! Work is cut into pieces by shape alone, and partial sums are added in order, so no result
//! depends on the number of threads.

mod adamw;
mod attention;
mod batch_norm;
mod deformable;
mod depthwise;
mod dropout;
mod elementwise;
mod epilogue;
mod gelu;
mod lanes;
mod layer_norm;
mod loss;
mod matmul;
mod memory;
mod product;
mod resample;
mod rotary;
mod rows;
mod windows;
mod winograd;

use std::ops::Range;

pub(crate) use memory::Cpu;
use rayon::prelude::*;

use crate::{Engine, Result};

pub(crate) trait OnCpu {
    fn on_cpu(self, engine: &Engine) -> Result<()>;
}

/// Elements in one task of a kernel that streams through memory.
const TASK: usize = 1 << 15;

/// Whole rows of `width` elements that make about one task.
fn rows_per_task(width: usize) -> usize {
    TASK.div_ceil(width.max(1))
}

/// Adds up `count` sums over the rows of a matrix. `add_rows` adds a range of rows to its own sums.
fn sum_over_rows(
    rows: usize,
    width: usize,
    count: usize,
    add_rows: impl Fn(Range<usize>, &mut [f32]) + Sync,
) -> Vec<f64> {
    // Short runs in f32, then f64: a long f32 sum would lose the last digits of a variance.
    let step = rows_per_task(width).clamp(32, 128);
    let partial = |task: usize| {
        let mut sums = vec![0.0; count];
        add_rows(task * step..rows.min((task + 1) * step), &mut sums);
        sums
    };
    total(&(0..rows.div_ceil(step)).into_par_iter().map(partial).collect::<Vec<_>>(), count)
}

fn total(partials: &[Vec<f32>], count: usize) -> Vec<f64> {
    let mut sums = vec![0.0; count];
    for partial in partials {
        sums.iter_mut().zip(partial).for_each(|(sum, &part)| *sum += f64::from(part));
    }
    sums
}

fn add_sums(out: &mut crate::Array, sums: &[f64]) {
    out.floats_mut().iter_mut().zip(sums).for_each(|(out, &sum)| *out += sum as f32);
}
