use multiversion::multiversion;
use rayon::prelude::*;

use super::{OnCpu, add_sums, rows_per_task, sum_over_rows};
use crate::op::depthwise::{Depthwise, DepthwiseTapsBackward};
use crate::{Engine, Grid, Result};

/// Calls `visit` with each tap of a token's window that lies inside its map, and the token there.
/// Tokens are counted through the whole batch.
#[inline(always)]
fn for_each_neighbour(grids: &[Grid], token: usize, mut visit: impl FnMut(usize, usize)) {
    let mut cell = token % grids.iter().map(|grid| grid.cells()).sum::<usize>();
    for &Grid { rows, cols } in grids {
        if cell >= rows * cols {
            cell -= rows * cols;
            continue;
        }
        let (row, col) = (cell / cols, cell % cols);
        for tap in 0..9 {
            if (1..=rows).contains(&(row + tap / 3)) && (1..=cols).contains(&(col + tap % 3)) {
                visit(tap, token + tap / 3 * cols + tap % 3 - cols - 1);
            }
        }
        return;
    }
}

#[inline(always)]
fn add_product(out: &mut [f32], xs: &[f32], ys: &[f32]) {
    for ((out, x), y) in out.iter_mut().zip(xs).zip(ys) {
        *out += x * y;
    }
}

impl OnCpu for Depthwise<'_> {
    fn on_cpu(self, _: &Engine) -> Result<()> {
        let (mut out, step) = (self.out.clone(), rows_per_task(self.xs.width()));
        let tasks = out.floats_mut().par_chunks_mut(step * self.xs.width()).enumerate();
        tasks.for_each(|(task, out)| filter(&self, task * step, out));
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn filter(kernel: &Depthwise, first_token: usize, out: &mut [f32]) {
    let (xs, taps, width) = (kernel.xs.floats(), kernel.taps.floats(), kernel.xs.width());
    let bias = kernel.bias.map_or(vec![0.0; width], |bias| bias.floats().to_vec());
    for (token, out) in (first_token..).zip(out.chunks_exact_mut(width)) {
        out.copy_from_slice(&bias);
        for_each_neighbour(kernel.grids, token, |tap, neighbour| {
            let tap = if kernel.flipped { 8 - tap } else { tap };
            add_product(out, &taps[tap * width..], &xs[neighbour * width..]);
        });
    }
}

impl OnCpu for DepthwiseTapsBackward<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let width = self.xs.width();
        let sums = sum_over_rows(self.xs.rows(), width, 9 * width, |tokens, sums| {
            correlate(&self, tokens, sums)
        });
        add_sums(&mut self.to_taps, &sums);
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn correlate(kernel: &DepthwiseTapsBackward, tokens: std::ops::Range<usize>, sums: &mut [f32]) {
    let (xs, gradient, width) = (kernel.xs.floats(), kernel.gradient.floats(), kernel.xs.width());
    for token in tokens {
        for_each_neighbour(kernel.grids, token, |tap, neighbour| {
            add_product(
                &mut sums[tap * width..][..width],
                &gradient[token * width..],
                &xs[neighbour * width..],
            );
        });
    }
}
