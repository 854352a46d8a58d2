//! The training loop.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use ndarray::Array4;
use padcod_data::{Dataset, Loader, LoaderConfig};
use padcod_model::CodModel;
use padcod_ops::Ranks;
use padcod_predict::Predictor;
use serde::Serialize;

use crate::config::Schedule;
use crate::log::Log;
use crate::run_folder::RunFolder;
use crate::run_page::{self, Samples};
use crate::state::{Progress, State};
use crate::{Error, Event, Recipe, Result, Start, StepOutcome, Stepper, TrainConfig, Validation};

/// A checkpoint is written after each epoch, and within one after this long.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(600);
/// The run's page is written after an epoch, but not more often than this.
const PAGE_INTERVAL: Duration = Duration::from_secs(60);
/// This many skipped updates in a row end the run.
const PATIENCE: u64 = 10;

type Observer<'a> = Box<dyn FnMut(&Event) -> ControlFlow<()> + 'a>;

/// Trains a model into a run folder: `model.safetensors`, `checkpoint.safetensors`, `config.toml`,
/// `log.jsonl`, `report.html` and `tensorboard/`.
#[must_use]
pub struct Trainer<'a> {
    model: CodModel,
    config: TrainConfig,
    ranks: Ranks,
    observer: Observer<'a>,
}

/// A run that has ended, or been stopped.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Trained {
    /// After a whole run, the best model on validation, or else the last. Ranks but the first have the last.
    #[serde(skip)]
    pub model: CodModel,
    /// Updates made before this call.
    pub start_step: u64,
    /// Updates made in all.
    pub steps: u64,
    /// Whether the run reached its end, rather than being stopped by the observer.
    pub finished: bool,
    /// Updates skipped because their gradient was not finite.
    pub skipped_steps: u64,
    /// The best validation so far.
    pub best: Option<Validation>,
}

impl<'a> Trainer<'a> {
    /// A trainer that reports to nobody.
    pub fn new(model: CodModel, config: TrainConfig) -> Self {
        Self {
            model,
            config,
            ranks: Ranks::default(),
            observer: Box::new(|_| ControlFlow::Continue(())),
        }
    }

    /// Calls `observer` with each event. If it breaks, the run writes a checkpoint and returns.
    pub fn observe(self, observer: impl FnMut(&Event) -> ControlFlow<()> + 'a) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Trains as one of `ranks`, each on its own part of a batch that is as many times as large. All need
    /// the same model, settings, photos and folder. Only the first validates, writes and is observed.
    pub fn among(self, ranks: &Ranks) -> Self {
        Self { ranks: ranks.clone(), ..self }
    }

    /// Starts a run in `folder`, which must be new or empty.
    pub fn fit(self, dataset: &Dataset, folder: impl AsRef<Path>) -> Result<Trained> {
        self.train(dataset, folder.as_ref(), false)
    }

    /// Continues the run in `folder` from its checkpoint, or from the start if it has none yet.
    /// Model, settings and data must be as they were. On the CPU the result is the same, bit for bit,
    /// as if the run had never stopped.
    pub fn resume(self, dataset: &Dataset, folder: impl AsRef<Path>) -> Result<Trained> {
        self.train(dataset, folder.as_ref(), true)
    }

    fn train(self, dataset: &Dataset, folder: &Path, resume: bool) -> Result<Trained> {
        let Self { model, config, ranks, observer } = self;
        let is_first = ranks.index() == 0;
        config.validate()?;
        if is_first {
            RunFolder::check(folder, resume)?;
        }
        let (verified, data) = (dataset.verify()?, dataset.fingerprint()?);
        let (training, validation) = dataset.split(config.validation, config.seed)?;

        let (stepper, recipe) = (
            Stepper::among(&ranks, &model, &config)?,
            Recipe { model: model.options(), train: config.clone() },
        );
        let folder = if is_first {
            RunFolder::claim(folder, &recipe, resume)?
        } else {
            RunFolder::of_another(folder)
        };
        let mut state = State {
            model,
            stepper,
            progress: Progress { data, other_ranks: ranks.count() - 1, ..Progress::default() },
        };
        if folder.checkpoint().exists() {
            state.restore(&folder)?;
        }
        state.expect_same_on(&ranks, &config)?;
        let (schedule, start_step) =
            (config.schedule(training.len(), ranks.count()), state.progress.step);
        let loader = Loader::new(
            &training,
            LoaderConfig {
                growth: config.growth(schedule),
                rank_of: (ranks.index(), ranks.count()),
                seed: config.seed,
                sampling: config.sampling,
                augmentation: config.augmentation,
                first_batch: start_step * config.accumulate as u64,
                ..LoaderConfig::new(state.model.config().size, config.batch)
            },
        )?;
        let start = Start {
            step: start_step,
            steps: schedule.steps,
            steps_per_epoch: schedule.epoch,
            training_photos: training.len(),
            validation_photos: validation.len(),
            empty_masks: verified.empty_masks,
            resized_masks: verified.resized_masks,
            dtype: state.model.engine().dtype().as_str(),
        };
        let log = is_first.then(|| Log::after(start_step, folder.path())).transpose()?;
        Run {
            state,
            folder,
            schedule,
            loader,
            drawn: Vec::new(),
            training,
            validation,
            log,
            ranks,
            observer,
            stopping: false,
        }
        .run(start)
    }
}

struct Run<'a> {
    state: State,
    folder: RunFolder,
    schedule: Schedule,
    loader: Loader,
    /// The photos of each batch that has been taken and not yet learnt from.
    drawn: Vec<Vec<usize>>,
    training: Dataset,
    validation: Dataset,
    /// Only the first rank has one, and writes any file.
    log: Option<Log>,
    ranks: Ranks,
    observer: Observer<'a>,
    stopping: bool,
}

impl Run<'_> {
    fn run(mut self, start: Start) -> Result<Trained> {
        let (start_step, Schedule { steps, epoch, .. }) = (start.step, self.schedule);
        self.report(Event::Start(start))?;
        let (mut last_saved, mut last_drawn, mut bad_in_a_row) =
            (Instant::now(), Instant::now(), 0);
        while self.state.progress.step < steps
            && (bad_in_a_row > 0 || !self.ranks.any(self.stopping))
        {
            bad_in_a_row = if self.step()? { 0 } else { bad_in_a_row + 1 };
            let step = self.state.progress.step;
            if bad_in_a_row >= PATIENCE || (bad_in_a_row > 1 && step == steps) {
                return Err(Error::Diverged { step });
            }
            // A skipped update casts doubt on the weights, so it does not replace the checkpoint.
            if (bad_in_a_row > 0 && step < steps) || self.log.is_none() {
                continue;
            }
            let ends_epoch = step.is_multiple_of(epoch) || step == steps;
            if ends_epoch {
                self.keep_if_best()?;
            }
            if ends_epoch || self.stopping || last_saved.elapsed() > CHECKPOINT_INTERVAL {
                self.state.save(&self.folder)?;
                self.report(Event::Checkpoint { step })?;
                last_saved = Instant::now();
            }
            if ends_epoch && step < steps && last_drawn.elapsed() > PAGE_INTERVAL {
                self.draw(step)?;
                last_drawn = Instant::now();
            }
        }
        let Progress { step, skipped, best, .. } = self.state.progress;
        if step >= steps && self.log.is_some() {
            self.state.model.restore(&self.folder.model())?;
            self.draw(best.map_or(step, |best| best.step))?;
        }
        Ok(Trained {
            model: self.state.model,
            start_step,
            steps: step,
            finished: step >= steps,
            skipped_steps: skipped,
            best,
        })
    }

    /// One update; returns whether it was applied.
    fn step(&mut self) -> Result<bool> {
        let (State { model, stepper, progress }, started) = (&mut self.state, Instant::now());
        let lr = self.schedule.rate(progress.step);
        let next_batch = || {
            let batch = self.loader.next_batch()?;
            self.drawn.push(batch.pair_indices.clone());
            Ok(batch)
        };
        let StepOutcome { loss, gradient_norm } =
            stepper.step(model, progress.step, lr, next_batch)?;
        // The last batch is the next step's.
        let used = self.drawn.drain(..self.drawn.len() - 1).flatten();
        let photos = used.map(|index| self.training.pairs()[index].stem.clone()).collect();
        progress.step += 1;
        progress.skipped += u64::from(!gradient_norm.is_finite());
        let (step, seconds) = (progress.step, started.elapsed().as_secs_f64());
        self.report(Event::Step { step, loss, lr, gradient_norm, seconds, photos })?;
        Ok(gradient_norm.is_finite())
    }

    /// The model file is written ahead of the checkpoint that records it. After a kill between the
    /// two, the epoch is repeated and the same file written again.
    fn keep_if_best(&mut self) -> Result<()> {
        let State { model, progress, .. } = &mut self.state;
        let (predictor, step) = (Predictor::new(&*model), progress.step);
        let explain = |error| match error {
            padcod_predict::Error::NotFinite => Error::Diverged { step },
            error => error.into(),
        };
        if self.validation.is_empty() {
            // A model that gives no numbers must not replace one that did.
            let grey = Array4::from_elem((1, 32, 32, 3), 128);
            predictor.logits(grey.view()).map_err(explain)?;
            return Ok(model.save(self.folder.model())?);
        }
        let scores = predictor.evaluate(&self.validation, || ()).map_err(explain)?.summary.scores;
        let validation = Validation { step, scores };
        if progress.best.is_none_or(|best| scores.combined > best.scores.combined) {
            model.save(self.folder.model())?;
            progress.best = Some(validation);
        }
        self.report(Event::Validation(validation))
    }

    /// Writes the page, with the masks of the weights at hand, which are those of `step`.
    fn draw(&self, step: u64) -> Result<()> {
        let are_held_out = !self.validation.is_empty();
        let photos = if are_held_out { &self.validation } else { &self.training };
        run_page::write(
            self.folder.path(),
            &self.state.model,
            Samples { photos, are_held_out, step },
            self.schedule.steps,
        )
    }

    fn report(&mut self, event: Event) -> Result<()> {
        let Some(log) = &mut self.log else { return Ok(()) };
        self.stopping |= (self.observer)(&event).is_break();
        log.write(&event)
    }
}
