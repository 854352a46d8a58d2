//! One photo to its mask.

use std::borrow::Borrow;
use std::sync::{Mutex, PoisonError};

use ndarray::{Array3, ArrayView4, Axis};
use padcod_data::{Dataset, Mask, Photo, Size, resize_map};
use padcod_model::{CodModel, Tuning};
use padcod_ops::{Context, Engine, Input, Program};
use padcod_report::{Evaluation, score_prediction};

use crate::workers::{self, KernelThreads};
use crate::{Error, Result};

/// Runs a model, owned or borrowed, whose weights no longer change. Threads can share it.
pub struct Predictor<M = CodModel> {
    model: M,
    engine: Engine,
    runner: Mutex<(Program<1>, KernelThreads)>,
}

impl<M: Borrow<CodModel> + Sync> Predictor<M> {
    /// A predictor that prepares the model's weights on first use, and keeps them so.
    pub fn new(model: M) -> Self {
        let engine = model.borrow().engine().with_fixed_weights();
        Self::on(engine, model)
    }

    /// A predictor that multiplies the frozen trunk's weights in int8: faster, a little less exact,
    /// and only on the CPU.
    pub fn with_int8_trunk(model: M) -> Result<Self> {
        if model.borrow().config().tuning != Tuning::Adapter {
            return Err(Error::NoFrozenTrunk);
        }
        Ok(Self::on(model.borrow().engine().with_int8_for_frozen_weights()?, model))
    }

    fn on(engine: Engine, model: M) -> Self {
        Self {
            model,
            runner: Mutex::new((Program::new(&engine), KernelThreads::default())),
            engine,
        }
    }

    /// Whether the trunk is multiplied in int8.
    pub fn is_int8(&self) -> bool {
        self.engine.is_int8()
    }

    /// The model.
    pub fn model(&self) -> &CodModel {
        self.model.borrow()
    }

    /// For each pixel of the photo, 255 times the probability that it shows a hidden object.
    ///
    /// The photo is stretched to the model's square, and the logits back, ahead of the sigmoid.
    pub fn predict(&self, photo: &Photo) -> Result<Mask> {
        let square = photo.resized(Size::square(self.model().config().size));
        let logits = self.logits(square.view().insert_axis(Axis(0)))?;
        let logits = resize_map(logits.index_axis(Axis(0), 0), photo.size());
        Ok(Mask::from(logits.mapv(|logit| (255.0 / (1.0 + (-logit).exp()) + 0.5) as u8)))
    }

    /// RGB photos (batch, height, width, 3), with sides that 32 divides, to logits (batch, height,
    /// width).
    pub fn logits(&self, photos: ArrayView4<u8>) -> Result<Array3<f32>> {
        let (model, photos) = (self.model(), photos.as_standard_layout());
        let input = Input::new(photos.as_slice().unwrap_or_default(), photos.shape());
        let mut runner = self.runner.lock().unwrap_or_else(PoisonError::into_inner);
        let (program, threads) = &mut *runner;
        let mut start = || {
            program.send([input])?.run(|engine, [photos]| {
                let cx = Context::inference(engine);
                model.logits(&cx, &model.standardise(&cx, &photos)?)
            })
        };
        let pending = if self.engine.device().is_cpu() { threads.run(start)? } else { start() }?;
        // The next thread can queue its photo behind this one.
        drop(runner);
        let logits = pending.wait()?;

        let (batch, height, width, _) = photos.dim();
        let is_finite = logits.iter().fold(true, |all, logit| all & logit.is_finite());
        let logits = Array3::from_shape_vec((batch, height, width), logits);
        logits.ok().filter(|_| is_finite).ok_or(Error::NotFinite)
    }

    /// Predicts and scores every photo of a labelled set, calling `progress` after each.
    pub fn evaluate(&self, dataset: &Dataset, progress: impl Fn() + Sync) -> Result<Evaluation> {
        let scores = workers::map(dataset.pairs(), |pair| {
            let (photo, truth) = pair.load()?;
            let scores = score_prediction(&pair.stem, self.predict(&photo)?.pixels(), &truth)?;
            progress();
            Ok(scores)
        });
        Ok(Evaluation::new(scores.into_iter().collect::<Result<_>>()?)?)
    }
}
