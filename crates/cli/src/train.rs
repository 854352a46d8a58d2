//! `padcod train`.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::ensure;
use padcod::data::Split;
use padcod::model::{ModelConfig, Origin, TrunkConfig};
use padcod::train::{MODEL_FILE, ran_in_f32};
use padcod::{Backbone, CodModel, Ranks, Recipe, Trainer, Tuning};
use serde_json::json;

use crate::compute::Compute;
use crate::display::Display;
use crate::labelled::Labelled;
use crate::model::note_licence;
use crate::output::{IS_QUIET, Output, merged, note, note_error, scores};
use crate::overrides::Overrides;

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

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let ranks = Ranks::join()?;
    IS_QUIET.store(ranks.index() > 0, Ordering::Relaxed);
    let outcome = train(args, &ranks, output);
    if let (Err(error), 2..) = (&outcome, ranks.count()) {
        // Leaving will not return.
        note_error(error);
    }
    ranks.leave(outcome.is_err());
    outcome
}

fn train(args: Args, ranks: &Ranks, output: Output) -> anyhow::Result<()> {
    // `auto` must not lower the precision of a run midway.
    let compute =
        if args.resume && ran_in_f32(&args.out)? { args.compute.or_f32() } else { args.compute };
    let engine = compute.open_for(ranks)?;
    let earlier = if args.resume { Recipe::of_run(&args.out)? } else { None };
    if args.resume && earlier.is_none() {
        note(format!("{} holds no run yet; starting one", args.out.display()));
    }
    let recipe = args.recipe.map(Recipe::load).transpose()?.or(earlier).unwrap_or_default();
    let recipe = recipe.with(&args.overrides)?;
    recipe.validate()?;
    recipe.model.init.iter().for_each(|init| note_licence(init));
    let dataset = args.labelled.open(Split::Train)?;

    note(format!("loading {} and checking {} photos", recipe.model.backbone, dataset.len()));
    let model = if args.resume {
        recipe.model_to_resume(&args.out, &engine)?
    } else {
        recipe.build_model(&engine)?
    };
    describe(&model);
    let mut display = Display::default();
    if ranks.index() > 0 {
        // The first rank needs this one to end its step before it can save.
        display.catch_signals();
    }
    let trainer =
        Trainer::new(model, recipe.train).among(ranks).observe(|event| display.show(event));
    let trained = if args.resume {
        trainer.resume(&dataset, &args.out)?
    } else {
        trainer.fit(&dataset, &args.out)?
    };
    drop(display);
    if ranks.index() > 0 {
        return Ok(());
    }

    let path = args.out.join(MODEL_FILE);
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

/// Says what was read from the files, or assumed where they are silent.
fn describe(model: &CodModel) {
    let ModelConfig { trunk, normalisation, tuning, .. } = model.config();
    let TrunkConfig { family, width, depth, heads, .. } = trunk;
    note(format!(
        "{family}: depth {depth}, width {width}, attention heads {heads}, normalisation {normalisation}"
    ));
    if let (Some(Origin { backbone: Backbone::File(path), is_model: false, .. }), Tuning::Adapter) =
        (model.origin(), tuning)
    {
        note(format!("keep {}: the model will need it as its backbone", path.display()));
    }
    if !model.not_from_init().is_empty() {
        note(format!("these start afresh: {}", model.not_from_init().join(", ")));
    }
}
