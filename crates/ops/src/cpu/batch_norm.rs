use multiversion::multiversion;
use rayon::prelude::*;

use super::{OnCpu, add_sums, rows_per_task, sum_over_rows};
use crate::op::batch_norm::{
    BatchStatistics, ChannelNorm, EPS, MOMENTUM, NormaliseChannels, NormaliseChannelsBackward,
};
use crate::{Array, Engine, Result};

impl OnCpu for BatchStatistics<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (xs, width, count) = (self.xs.floats(), self.xs.width(), self.xs.rows() as f64);
        // Sums around one of the samples keep the variance exact under a large mean.
        let pivot = &xs[self.xs.rows() / 2 * width..][..width];
        let sums = sum_over_rows(self.xs.rows(), width, 2 * width, |rows, sums| {
            add_moments(&xs[rows.start * width..rows.end * width], pivot, sums);
        });
        let (means, variances) = (self.mean.floats_mut(), self.variance.floats_mut());
        let running =
            self.running_mean.floats_mut().iter_mut().zip(self.running_variance.floats_mut());
        for (channel, (running_mean, running_variance)) in running.enumerate() {
            let offset = sums[channel] / count;
            let variance = (sums[width + channel] / count - offset * offset).clamp(0.0, f64::MAX);
            (means[channel], variances[channel]) =
                (pivot[channel] + offset as f32, variance as f32);
            let unbiased = (variance * count / (count - 1.0)) as f32;
            if unbiased.is_finite() {
                *running_mean += MOMENTUM * (means[channel] - *running_mean);
                *running_variance += MOMENTUM * (unbiased - *running_variance);
            }
        }
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn add_moments(xs: &[f32], pivot: &[f32], sums: &mut [f32]) {
    let (firsts, seconds) = sums.split_at_mut(pivot.len());
    for row in xs.chunks_exact(pivot.len()) {
        for (((first, second), x), pivot) in
            firsts.iter_mut().zip(&mut *seconds).zip(row).zip(pivot)
        {
            *first += x - pivot;
            *second += (x - pivot) * (x - pivot);
        }
    }
}

/// The norm as `(x - mean) * scale + bias`, which is zeroed at or below `floor`.
pub struct Affine<'a> {
    mean: &'a [f32],
    inverse_deviation: Vec<f32>,
    scale: Vec<f32>,
    bias: &'a [f32],
    floor: f32,
}

impl<'a> Affine<'a> {
    /// From the mean, the variance, the weight and the bias.
    pub fn new(arrays: [&'a Array; 4], floor: f32) -> Self {
        let [mean, variance, weight, bias] = arrays.map(Array::floats);
        let inverse: Vec<f32> = variance.iter().map(|v| (v + EPS).sqrt().recip()).collect();
        let scale = inverse.iter().zip(weight).map(|(a, b)| a * b).collect();
        Self { mean, scale, inverse_deviation: inverse, bias, floor }
    }

    fn of(norm: &'a ChannelNorm) -> Self {
        Self::new([&norm.mean, &norm.variance, &norm.weight, &norm.bias], norm.floor())
    }

    /// The norm and its ReLU on the channels from `first` on.
    #[inline(always)]
    pub fn apply_in_place(&self, row: &mut [f32], first: usize) {
        let terms = self.mean[first..].iter().zip(&self.scale[first..]).zip(&self.bias[first..]);
        for (x, ((mean, scale), bias)) in row.iter_mut().zip(terms) {
            let y = (*x - mean) * scale + bias;
            *x = if y <= self.floor { 0.0 } else { y };
        }
    }

    /// For each channel of a row: its centred input, and whether ReLU cuts it.
    #[inline(always)]
    fn apply(&self, row: &[f32]) -> impl Iterator<Item = (f32, bool)> {
        let channels = row.iter().zip(self.mean).zip(&self.scale).zip(self.bias);
        let floor = self.floor;
        channels
            .map(move |(((x, mean), scale), bias)| (x - mean, (x - mean) * scale + bias <= floor))
    }
}

impl OnCpu for NormaliseChannels<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (affine, step) =
            (Affine::of(self.norm), rows_per_task(self.out.width()) * self.out.width());
        let tasks =
            self.out.floats_mut().par_chunks_mut(step).zip(self.norm.xs.floats().par_chunks(step));
        tasks.for_each(|(out, xs)| normalise(&affine, xs, out));
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn normalise(affine: &Affine, xs: &[f32], out: &mut [f32]) {
    let width = affine.mean.len();
    for (out, row) in out.chunks_exact_mut(width).zip(xs.chunks_exact(width)) {
        out.copy_from_slice(row);
        affine.apply_in_place(out, 0);
    }
}

impl OnCpu for NormaliseChannelsBackward<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (affine, xs) = (Affine::of(self.norm), self.norm.xs.floats());
        let (count, width, gradient) =
            (self.norm.xs.rows(), affine.mean.len(), self.gradient.floats_mut());
        let mut sums = sum_over_rows(count, width, 2 * width, |rows, sums| {
            let span = rows.start * width..rows.end * width;
            add_gradient_moments(&affine, &xs[span.clone()], &gradient[span], sums);
        });
        let (to_bias, to_weight) = sums.split_at_mut(width);
        let inverse = || affine.inverse_deviation.iter().map(|&inverse| f64::from(inverse));
        to_weight.iter_mut().zip(inverse()).for_each(|(sum, inverse)| *sum *= inverse);
        if let Some((mut weight, mut bias)) = self.to_affine {
            add_sums(&mut weight, to_weight);
            add_sums(&mut bias, to_bias);
        }

        let share = if self.from_batch { 1.0 / count as f64 } else { 0.0 };
        let shift: Vec<f32> = to_bias.iter().map(|sum| (sum * share) as f32).collect();
        let stretch: Vec<f32> =
            to_weight.iter().zip(inverse()).map(|(a, b)| (a * b * share) as f32).collect();
        let step = rows_per_task(width) * width;
        let tasks = gradient.par_chunks_mut(step).zip(xs.par_chunks(step));
        tasks.for_each(|(gradient, xs)| pass_back(&affine, &shift, &stretch, xs, gradient));
        Ok(())
    }
}

/// Sums the gradient that gets past ReLU, then its product with the centred input.
#[multiversion(targets = "simd")]
fn add_gradient_moments(affine: &Affine, xs: &[f32], gradient: &[f32], sums: &mut [f32]) {
    let width = affine.mean.len();
    let (firsts, seconds) = sums.split_at_mut(width);
    for (row, gradient) in xs.chunks_exact(width).zip(gradient.chunks_exact(width)) {
        let sums = firsts.iter_mut().zip(&mut *seconds);
        for (((first, second), &gradient), (centred, is_cut)) in
            sums.zip(gradient).zip(affine.apply(row))
        {
            let passed = if is_cut { 0.0 } else { gradient };
            *first += passed;
            *second += passed * centred;
        }
    }
}

#[multiversion(targets = "simd")]
fn pass_back(affine: &Affine, shift: &[f32], stretch: &[f32], xs: &[f32], gradient: &mut [f32]) {
    let width = affine.mean.len();
    for (gradient, row) in gradient.chunks_exact_mut(width).zip(xs.chunks_exact(width)) {
        let terms = shift.iter().zip(stretch).zip(&affine.scale);
        let channels = gradient.iter_mut().zip(terms).zip(affine.apply(row));
        for ((gradient, ((shift, stretch), scale)), (centred, is_cut)) in channels {
            let passed = if is_cut { 0.0 } else { *gradient };
            *gradient = (passed - shift - stretch * centred) * scale;
        }
    }
}
