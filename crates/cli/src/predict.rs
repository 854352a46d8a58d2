//! `padcod predict`.

use std::path::PathBuf;

use anyhow::ensure;
use padcod::{FolderOutcome, PredictionPlan};
use serde_json::json;

use crate::compute::{Compute, load_predictor};
use crate::output::{Output, note, progress_bar};

#[derive(clap::Args)]
pub struct Args {
    /// Photos, and folders of them at any depth
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,

    /// The folder for the masks: one <stem>.png for each photo
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// The model.safetensors that training wrote
    #[arg(long, value_name = "FILE")]
    model: PathBuf,

    /// A copy of the model's backbone, for use offline
    #[arg(long, value_name = "PATH")]
    backbone: Option<PathBuf>,

    /// Multiply the frozen backbone in int8: faster on a CPU, and a little less exact
    #[arg(long)]
    int8: bool,

    #[command(flatten)]
    compute: Compute,
}

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let engine = args.compute.open()?;
    let predictor = load_predictor(&engine, &args.model, args.backbone, args.int8)?;
    let plan = PredictionPlan::new(&args.inputs, &args.out)?;
    let bar = progress_bar(plan.photos().len() as u64, "photos");
    let FolderOutcome { written, up_to_date, failed } =
        predictor.predict_all(&plan, || bar.inc(1))?;
    drop(bar);

    let mut failures = Vec::new();
    for (photo, error) in &failed {
        note(format!("no mask for {}: {error}", photo.display()));
        failures.push(json!({ "photo": photo.to_string_lossy(), "error": error.to_string() }));
    }
    output.result(
        json!({ "written": written, "up_to_date": up_to_date, "failed": failures }),
        format!("{written} masks written to {}; {up_to_date} were up to date", args.out.display()),
    )?;
    ensure!(failed.is_empty(), "{} of {} photos failed", failed.len(), plan.photos().len());
    Ok(())
}
