//! One update: forward, loss and backward for each batch, then AdamW.

use padcod_data::Batch;
use padcod_losses::Loss;
use padcod_model::CodModel;
use padcod_ops::{
    AdamW, AdamWConfig, Context, Group, Input, Pending, Program, noise_key, scale_and_shift,
};

use crate::{Result, TrainConfig};

/// The optimiser and the device's program for one model: the inside of a training loop.
pub struct Stepper {
    pub(crate) optimiser: AdamW,
    program: Program,
    losses: Vec<Pending>,
    loss: Loss,
    seed: u64,
    max_norm: Option<f32>,
}

/// What one update found.
#[derive(Clone, Copy, Debug)]
pub struct StepOutcome {
    /// The mean loss of its batches.
    pub loss: f32,
    /// The gradient's norm before clipping. If that is not finite, no weight has changed.
    pub gradient_norm: f32,
}

impl Stepper {
    /// A stepper for `model`, which every later call must be given too.
    pub fn new(model: &CodModel, config: &TrainConfig) -> Result<Self> {
        let optimiser = AdamW::new(model.parameters(), |entry| Group {
            rate_scale: 1.0,
            weight_decay: if entry.dims.len() > 1 { config.weight_decay as f32 } else { 0.0 },
        })?;
        Ok(Self {
            optimiser,
            program: Program::new(model.engine()),
            losses: Vec::new(),
            loss: config.loss,
            seed: config.seed,
            max_norm: (config.clip > 0.0).then_some(config.clip as f32),
        })
    }

    /// Adds the gradient of one batch to those of the update after `step` others.
    pub fn accumulate(&mut self, model: &CodModel, batch: &Batch, step: u64) -> Result<()> {
        let (photos, masks) = (batch.photos.as_standard_layout(), batch.masks.as_standard_layout());
        let keys: Vec<u32> =
            batch.sample_ids.iter().map(|&sample| noise_key(self.seed, step, sample)).collect();
        let (mask_dims, key_dims) = ([masks.shape(), &[1]].concat(), [keys.len()]);
        let inputs = [
            Input::new(photos.as_slice().unwrap_or_default(), photos.shape()),
            Input::new(masks.as_slice().unwrap_or_default(), &mask_dims),
            Input::new(&keys, &key_dims),
        ];
        let loss = self.program.run(inputs, |engine, [photos, masks, keys]| {
            let cx = Context::training(engine, &keys)?.recording(model.parameters());
            let logits = model.logits(&cx, &model.standardise(&cx, &photos)?)?;
            let loss = self.loss.forward(
                &cx,
                &logits,
                &scale_and_shift(&cx, &masks, &[1.0 / 255.0], &[0.0])?,
            )?;
            self.optimiser.accumulate(cx, &loss)?;
            Ok(loss)
        })?;
        self.losses.push(loss);
        Ok(())
    }

    /// Applies the mean of the gradients since the last update, at this learning rate.
    pub fn update(&mut self, rate: f64) -> Result<StepOutcome> {
        let passes = self.losses.len();
        let gradient_norm = self.optimiser.update(AdamWConfig {
            rate: rate as f32,
            max_norm: self.max_norm,
            passes,
        })?;
        let mut loss = 0.0;
        for pending in self.losses.drain(..) {
            loss += pending.wait()?[0] / passes as f32;
        }
        Ok(StepOutcome { loss, gradient_norm })
    }
}
