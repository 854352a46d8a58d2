use multiversion::multiversion;
use rayon::prelude::*;

use super::{OnCpu, TASK, lanes};
use crate::op::adamw::{AdamWUpdate, Group, SquaredNorm, State, Step};
use crate::parameters::BLOCK;
use crate::{Engine, Result};

impl OnCpu for SquaredNorm<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let partials: Vec<f64> =
            self.xs.floats().par_chunks(TASK).map(|xs| lanes::dot(xs, xs).into()).collect();
        self.out.floats_mut()[0] = partials.iter().sum::<f64>() as f32;
        Ok(())
    }
}

impl OnCpu for AdamWUpdate<'_> {
    fn on_cpu(self, engine: &Engine) -> Result<()> {
        let State { mut parameters, mut gradient, mut mean, mut square, groups } = self.state;
        let mut step: Step = bytemuck::cast_slice(self.step.floats())[0];
        let norm = self.squared_norm.floats()[0].sqrt() * step.gradient_scale;
        if !norm.is_finite() {
            return engine.backend.clear(&mut gradient);
        }
        step.gradient_scale *= (step.max_norm / (norm + 1e-6)).min(1.0);
        let buffers = [&mut parameters, &mut gradient, &mut mean, &mut square];
        let [parameters, gradient, mean, square] =
            buffers.map(|array| array.floats_mut().par_chunks_mut(TASK));
        let groups = bytemuck::cast_slice(groups.floats()).par_chunks(TASK / BLOCK);
        (parameters, gradient, mean, square, groups).into_par_iter().for_each(
            |(parameters, gradient, mean, square, groups)| {
                update(&step, groups, parameters, gradient, mean, square)
            },
        );
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn update(
    step: &Step,
    groups: &[Group],
    parameters: &mut [f32],
    gradient: &mut [f32],
    mean: &mut [f32],
    square: &mut [f32],
) {
    let ([first, second], unbias) = (step.betas, step.corrections[1].sqrt().recip());
    for (block, group) in groups.iter().enumerate() {
        let rate = step.rate * group.rate_scale;
        let (shrink, stride) = (1.0 - rate * group.weight_decay, rate / step.corrections[0]);
        let [parameters, gradient, mean, square] = [&mut *parameters, gradient, mean, square]
            .map(|buffer| &mut buffer.as_chunks_mut::<BLOCK>().0[block]);
        for i in 0..BLOCK {
            let slope = std::mem::take(&mut gradient[i]) * step.gradient_scale;
            mean[i] = first * mean[i] + (1.0 - first) * slope;
            square[i] = second * square[i] + (1.0 - second) * slope * slope;
            parameters[i] =
                parameters[i] * shrink - stride * mean[i] / (square[i].sqrt() * unbias + step.eps);
        }
    }
}
