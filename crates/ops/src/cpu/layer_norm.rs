use multiversion::multiversion;
use rayon::prelude::*;

use super::{OnCpu, add_sums, lanes, rows_per_task, total};
use crate::op::layer_norm::{NormaliseRows, NormaliseRowsBackward, RowNorm};
use crate::{Engine, Result};

/// A row's mean and inverse deviation. Two passes: one would lose the variance under a large mean.
#[inline(always)]
fn moments(row: &[f32], eps: f32) -> (f32, f32) {
    let mean = lanes::sum(row) / row.len() as f32;
    let squares = lanes::sum_pairs(row, row, |x, _| (x - mean) * (x - mean));
    (mean, (squares / row.len() as f32 + eps).sqrt().recip())
}

impl OnCpu for NormaliseRows<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let step = rows_per_task(self.out.width()) * self.out.width();
        let tasks =
            self.out.floats_mut().par_chunks_mut(step).zip(self.norm.xs.floats().par_chunks(step));
        tasks.for_each(|(out, xs)| normalise(self.norm, xs, out));
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn normalise(norm: &RowNorm, xs: &[f32], out: &mut [f32]) {
    let (weight, bias) = (norm.weight.floats(), norm.bias.floats());
    for (out, row) in out.chunks_exact_mut(weight.len()).zip(xs.chunks_exact(weight.len())) {
        let (mean, scale) = moments(row, norm.eps);
        for (((out, x), weight), bias) in out.iter_mut().zip(row).zip(weight).zip(bias) {
            *out = (x - mean) * scale * weight + bias;
        }
    }
}

impl OnCpu for NormaliseRowsBackward<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (norm, add, width) = (self.norm, self.to_xs.add, self.norm.xs.width());
        let step = rows_per_task(width) * width;
        let inputs = norm.xs.floats().par_chunks(step).zip(self.gradient.floats().par_chunks(step));
        let tasks = self.to_xs.array.floats_mut().par_chunks_mut(step).zip(inputs);
        let partials: Vec<_> =
            tasks.map(|(out, (xs, gradient))| backward(norm, xs, gradient, out, add)).collect();
        if let Some((mut to_weight, mut to_bias)) = self.to_affine {
            let sums = total(&partials, 2 * width);
            add_sums(&mut to_weight, &sums[..width]);
            add_sums(&mut to_bias, &sums[width..]);
        }
        Ok(())
    }
}

/// Returns these rows' share of the weight's gradient, then of the bias's.
#[multiversion(targets = "simd")]
fn backward(norm: &RowNorm, xs: &[f32], gradient: &[f32], out: &mut [f32], add: bool) -> Vec<f32> {
    let (weight, width) = (norm.weight.floats(), norm.weight.len());
    let mut sums = vec![0.0; 2 * width];
    let (to_weight, to_bias) = sums.split_at_mut(width);
    let (mut unit, mut weighted) = (vec![0.0; width], vec![0.0; width]);
    let rows = xs.chunks_exact(width).zip(gradient.chunks_exact(width));
    for (out, (row, gradient)) in out.chunks_exact_mut(width).zip(rows) {
        let (mean, scale) = moments(row, norm.eps);
        for channel in 0..width {
            unit[channel] = (row[channel] - mean) * scale;
            weighted[channel] = gradient[channel] * weight[channel];
            to_weight[channel] += gradient[channel] * unit[channel];
            to_bias[channel] += gradient[channel];
        }
        let shift = lanes::sum(&weighted) / width as f32;
        let stretch = lanes::dot(&weighted, &unit) / width as f32;
        for ((out, weighted), unit) in out.iter_mut().zip(&weighted).zip(&unit) {
            *out = (weighted - shift - stretch * unit) * scale + if add { *out } else { 0.0 };
        }
    }
    sums
}
