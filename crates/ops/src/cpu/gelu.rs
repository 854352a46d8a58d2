use std::f32::consts::FRAC_1_SQRT_2;

use multiversion::multiversion;
use rayon::prelude::*;

use super::lanes::{Fma, fma};
use super::{OnCpu, TASK};
use crate::op::gelu::{Gelu, GeluBackward};
use crate::{Engine, Result};

/// The normal distribution's `Φ(x)` and `φ(x)`, by Abramowitz and Stegun's 7.1.26: within 2e-7.
#[inline(always)]
fn normal(fma: Fma, x: f32) -> (f32, f32) {
    const SERIES: [f32; 5] = [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6];
    let bell = fma.exp(-0.5 * x * x);
    let t = 1.0 / fma.of(0.327_591_1 * FRAC_1_SQRT_2, x.abs(), 1.0);
    let tail = 0.5 * fma.polynomial(SERIES, t) * t * bell;
    (if x < 0.0 { tail } else { 1.0 - tail }, 0.398_942_3 * bell)
}

#[inline(always)]
pub fn of(fma: Fma, x: f32) -> f32 {
    x * normal(fma, x).0
}

impl OnCpu for Gelu<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let tasks =
            self.out.floats_mut().par_chunks_mut(TASK).zip(self.xs.floats().par_chunks(TASK));
        tasks.for_each(|(out, xs)| activate(out, xs));
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn activate(out: &mut [f32], xs: &[f32]) {
    for (out, &x) in out.iter_mut().zip(xs) {
        *out = of(fma!(), x);
    }
}

impl OnCpu for GeluBackward<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let tasks = self.gradient.floats_mut().par_chunks_mut(TASK);
        tasks.zip(self.xs.floats().par_chunks(TASK)).for_each(|(out, xs)| scale_by_slope(out, xs));
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn scale_by_slope(gradient: &mut [f32], xs: &[f32]) {
    for (gradient, &x) in gradient.iter_mut().zip(xs) {
        let (cumulative, density) = normal(fma!(), x);
        *gradient *= cumulative + x * density;
    }
}
