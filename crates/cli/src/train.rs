//! `padcod train`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use indicatif::ProgressBar;
use padcod::{Backbone, CodModel, Event, Head, Normalisation, Recipe, Start, Trainer, Tuning};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::compute::Compute;
use crate::data::Labelled;
use crate::named;
use crate::output::{Output, merged, note, progress_bar, scores};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("photos").required(true).multiple(true).args(["data", "images"])))]
pub struct Args {
    #[command(flatten)]
    labelled: Labelled,

    /// A new folder for the model, its checkpoint, settings and log
    #[arg(long, value_name = "RUN")]
    out: PathBuf,

    /// Continue the run in --out, with the settings that it had
    #[arg(long)]
    resume: bool,

    /// A name from `padcod list`, or a TOML file
    #[arg(long, value_name = "NAME|FILE")]
    recipe: Option<PathBuf>,

    #[command(flatten)]
    overrides: Overrides,

    #[command(flatten)]
    compute: Compute,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings that override the recipe")]
struct Overrides {
    /// A name from `padcod list`, or a safetensors file
    #[arg(long)]
    backbone: Option<Backbone>,

    /// imagenet or half: what a local backbone was pretrained with
    #[arg(long, value_parser = named::<Normalisation>)]
    normalisation: Option<Normalisation>,

    /// A name from `padcod list`
    #[arg(long, value_parser = named::<Head>)]
    head: Option<Head>,

    /// The head's width
    #[arg(long, value_name = "N")]
    head_channels: Option<usize>,

    /// The side to which photos are resized; a multiple of 32
    #[arg(long, value_name = "N")]
    size: Option<usize>,

    /// adapter keeps the backbone frozen; full trains it too
    #[arg(long, value_parser = named::<Tuning>)]
    tuning: Option<Tuning>,

    /// Photos in one forward pass
    #[arg(long, value_name = "N")]
    batch: Option<usize>,

    /// Batches in one update
    #[arg(long, value_name = "N")]
    accumulate: Option<usize>,

    /// Passes over the training photos
    #[arg(long, value_name = "N", conflicts_with = "steps")]
    epochs: Option<u64>,

    /// Updates, in place of epochs
    #[arg(long, value_name = "N")]
    steps: Option<u64>,

    /// The learning rate
    #[arg(long, value_name = "X")]
    lr: Option<f64>,

    /// The share of photos held out to choose the best epoch; 0 keeps the last
    #[arg(long, value_name = "X")]
    validation: Option<f64>,

    /// Decides the first weights, the split, the order and the augmentation
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Overrides {
    fn apply(self, Recipe { model, train }: &mut Recipe) {
        fn set<T>(setting: &mut T, flag: Option<T>) {
            flag.into_iter().for_each(|value| *setting = value);
        }
        // A named set brings its own normalisation. A file may be the recipe's own, moved.
        let is_named =
            self.backbone.as_ref().is_some_and(|backbone| backbone.normalisation().is_some());
        model.normalisation = self.normalisation.or(model.normalisation.filter(|_| !is_named));
        set(&mut model.backbone, self.backbone);
        set(&mut model.head, self.head);
        set(&mut model.head_channels, self.head_channels);
        set(&mut model.size, self.size);
        set(&mut model.tuning, self.tuning);
        set(&mut train.batch, self.batch);
        set(&mut train.accumulate, self.accumulate);
        set(&mut train.epochs, self.epochs);
        train.steps = self.steps.or(train.steps.filter(|_| self.epochs.is_none()));
        set(&mut train.lr, self.lr);
        set(&mut train.validation, self.validation);
        set(&mut train.seed, self.seed);
    }
}

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let engine = args.compute.open()?;
    let earlier = if args.resume { Recipe::of_run(&args.out)? } else { None };
    if args.resume && earlier.is_none() {
        note(format!("{} holds no run yet; starting one", args.out.display()));
    }
    let mut recipe = args.recipe.map(Recipe::load).transpose()?.or(earlier).unwrap_or_default();
    args.overrides.apply(&mut recipe);
    recipe.train.validate()?;
    let dataset = args.labelled.open()?;

    note(format!("loading {} and checking {} photos", recipe.model.backbone, dataset.len()));
    let builder = CodModel::builder().options(recipe.model).seed(recipe.train.seed);
    let model = builder.dtype(engine.dtype()).build(engine.device())?;
    let mut display = Display::default();
    let trainer = Trainer::new(model, recipe.train).observe(|event| display.show(event));
    let trained = if args.resume {
        trainer.resume(&dataset, &args.out)?
    } else {
        trainer.fit(&dataset, &args.out)?
    };
    drop(display);

    let path = args.out.join("model.safetensors");
    let text = match (trained.finished, &trained.best) {
        (false, _) => format!("stopped after step {}", trained.steps),
        (true, Some(best)) => {
            format!("{} has step {}: {}", path.display(), best.step, scores(&best.scores))
        }
        (true, None) => format!("{} has step {}", path.display(), trained.steps),
    };
    output.result(
        merged(&trained, json!({ "model": path.exists().then_some(path.to_string_lossy()) })),
        text,
    )?;
    ensure!(trained.finished, "interrupted; the same command with --resume continues");
    Ok(())
}

/// A bar on a terminal, and one line for each epoch wherever stderr goes.
#[derive(Default)]
struct Display {
    bar: Option<ProgressBar>,
    steps_per_epoch: u64,
    losses: Vec<f32>,
    scores: String,
    interrupted: Arc<AtomicBool>,
}

impl Display {
    fn show(&mut self, event: &Event) -> ControlFlow<()> {
        match (event, &self.bar) {
            (Event::Start(start), _) => self.start(start),
            (Event::Step { step, loss, gradient_norm, .. }, Some(bar)) => {
                if !gradient_norm.is_finite() {
                    bar.suspend(|| {
                        note(format!("step {step} skipped: its gradient is not finite"))
                    });
                }
                self.losses.push(*loss);
                bar.set_message(format!("(loss {loss:.3})"));
                bar.inc(1);
            }
            (Event::Validation(validation), _) => {
                self.scores = format!("  {}", scores(&validation.scores))
            }
            (Event::Checkpoint { step }, Some(bar)) => {
                let (losses, scores) =
                    (std::mem::take(&mut self.losses), std::mem::take(&mut self.scores));
                let (epoch, loss) = (
                    step.div_ceil(self.steps_per_epoch),
                    losses.iter().sum::<f32>() / losses.len() as f32,
                );
                let left = indicatif::HumanDuration(bar.eta());
                bar.suspend(|| {
                    note(format!(
                        "epoch {epoch}, step {step}: loss {loss:.4}{scores}  ({left} left)"
                    ))
                });
            }
            _ => {}
        }
        if self.interrupted.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn start(&mut self, start: &Start) {
        let Start { step, steps, training_photos, validation_photos, .. } = *start;
        note(format!(
            "training on {training_photos} photos, with {validation_photos} held out: steps {step} to {steps}"
        ));
        let oddities = [
            (start.empty_masks, "masks show no object"),
            (start.resized_masks, "masks are resized to their photo"),
            (start.unpaired_masks, "masks have no photo and are left out"),
        ];
        for (count, oddity) in oddities.into_iter().filter(|(count, _)| *count > 0) {
            note(format!("{count} {oddity}"));
        }
        // Until here there was nothing to save. Now one signal ends the run, and a second the process.
        for signal in [SIGINT, SIGTERM] {
            let handled = flag::register_conditional_shutdown(signal, 1, self.interrupted.clone())
                .and_then(|_| flag::register(signal, self.interrupted.clone()));
            if let Err(error) = handled {
                note(format!("an interruption will not save a checkpoint: {error}"));
            }
        }
        let bar = progress_bar(steps, "steps").with_position(step);
        bar.reset_eta();
        (self.bar, self.steps_per_epoch) = (Some(bar), start.steps_per_epoch);
    }
}
