//! Kernels over strided 3x3 windows: unfolding for convolutions, and max-pooling.

use multiversion::multiversion;
use rayon::prelude::*;

use super::{OnCpu, lanes};
use crate::op::convolution::{Fold, Unfold};
use crate::op::max_pool::{MaxPool, MaxPoolBackward};
use crate::{Array, Engine, Grid, Result};

/// How the cells of a map and the windows over it meet. Rows are counted through the whole batch.
#[derive(Clone, Copy)]
struct Windows {
    map: Grid,
    grid: Grid,
    stride: usize,
    width: usize,
}

impl Windows {
    fn over(map: &Array, stride: usize) -> Result<Self> {
        let [_, rows, cols, width] = map.axes("3x3 windows")?;
        let map = Grid::new(rows, cols);
        Ok(Self { map, grid: map.strided(stride), stride, width })
    }

    /// The cell under one tap of a window, unless that is padding.
    #[inline(always)]
    fn cell_under(self, row: usize, col: usize, tap: usize) -> Option<usize> {
        let y = (row % self.grid.rows * self.stride + tap / 3)
            .checked_sub(1)
            .filter(|&y| y < self.map.rows)?;
        let x = (col * self.stride + tap % 3).checked_sub(1).filter(|&x| x < self.map.cols)?;
        Some((row / self.grid.rows * self.map.rows + y) * self.map.cols + x)
    }

    /// Calls `visit` with each column of one row of the map, each window over it, and its tap there.
    #[inline(always)]
    fn for_each_over(self, map_row: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let (sample, y) = (map_row / self.map.rows, map_row % self.map.rows);
        for row in
            y.saturating_sub(1).div_ceil(self.stride)..self.grid.rows.min((y + 1) / self.stride + 1)
        {
            let (first, tap_row) =
                ((sample * self.grid.rows + row) * self.grid.cols, y + 1 - row * self.stride);
            for col in 0..self.grid.cols {
                for tap_col in 0..3 {
                    if (1..=self.map.cols).contains(&(col * self.stride + tap_col)) {
                        visit(col * self.stride + tap_col - 1, first + col, 3 * tap_row + tap_col);
                    }
                }
            }
        }
    }
}

impl OnCpu for Unfold<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (at @ Windows { grid, width, .. }, map) =
            (Windows::over(self.map, self.stride)?, self.map.floats());
        let rows = self.windows.floats_mut().par_chunks_mut(grid.cols * 9 * width);
        rows.enumerate().for_each(|(row, windows)| {
            for (index, out) in windows.chunks_exact_mut(width).enumerate() {
                match at.cell_under(row, index / 9, index % 9) {
                    Some(cell) => out.copy_from_slice(&map[cell * width..][..width]),
                    None => out.fill(0.0),
                }
            }
        });
        Ok(())
    }
}

impl OnCpu for Fold<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (at @ Windows { map, width, .. }, windows) =
            (Windows::over(&self.map, self.stride)?, self.windows.floats());
        self.map.floats_mut().par_chunks_mut(map.cols * width).enumerate().for_each(
            |(row, out)| {
                out.fill(0.0);
                at.for_each_over(row, |col, window, tap| {
                    lanes::add_scaled(
                        &mut out[col * width..][..width],
                        1.0,
                        &windows[(9 * window + tap) * width..][..width],
                    );
                });
            },
        );
        Ok(())
    }
}

impl OnCpu for MaxPool<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let at = Windows::over(self.xs, 2)?;
        let step = at.grid.cols * at.width;
        let rows = self
            .out
            .floats_mut()
            .par_chunks_mut(step)
            .zip(self.winners.elements_mut().par_chunks_mut(step));
        rows.enumerate()
            .for_each(|(row, (out, winners))| pool_row(at, self.xs.floats(), row, out, winners));
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn pool_row(at: Windows, xs: &[f32], row: usize, out: &mut [f32], winners: &mut [u8]) {
    out.fill(f32::NEG_INFINITY);
    winners.fill(4);
    for (col, (out, winners)) in
        out.chunks_exact_mut(at.width).zip(winners.chunks_exact_mut(at.width)).enumerate()
    {
        for tap in 0..9 {
            let Some(cell) = at.cell_under(row, col, tap) else { continue };
            for ((out, winner), &x) in out.iter_mut().zip(&mut *winners).zip(&xs[cell * at.width..])
            {
                let wins = (x > *out) | x.is_nan();
                (*out, *winner) = if wins { (x, tap as u8) } else { (*out, *winner) };
            }
        }
    }
}

impl OnCpu for MaxPoolBackward<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let at = Windows::over(&self.to_xs, 2)?;
        let rows = self.to_xs.floats_mut().par_chunks_mut(at.map.cols * at.width).enumerate();
        rows.for_each(|(row, out)| {
            unpool_row(at, self.gradient.floats(), self.winners.span(), row, out)
        });
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn unpool_row(at: Windows, gradient: &[f32], winners: &[u8], row: usize, out: &mut [f32]) {
    out.fill(0.0);
    at.for_each_over(row, |col, window, tap| {
        let sources = gradient[window * at.width..].iter().zip(&winners[window * at.width..]);
        for (out, (&gradient, &winner)) in out[col * at.width..][..at.width].iter_mut().zip(sources)
        {
            *out += if winner == tap as u8 { gradient } else { 0.0 };
        }
    });
}
