//! `padcod eval`.

use std::path::PathBuf;
use std::time::Instant;

use padcod::score_folders;
use serde_json::json;

use crate::compute::{Compute, load_predictor};
use crate::data::Labelled;
use crate::output::{Output, merged, note, progress_bar, scores};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true).args(["pred", "model"])))]
#[command(group(clap::ArgGroup::new("photos").multiple(true).args(["data", "images"]).conflicts_with("pred")))]
pub struct Args {
    /// A folder of predicted masks, with --gt
    #[arg(long, value_name = "DIR", requires = "gt")]
    pred: Option<PathBuf>,

    /// The true masks
    #[arg(long, value_name = "DIR", conflicts_with = "model")]
    gt: Option<PathBuf>,

    /// A model to predict with, with --data
    #[arg(long, value_name = "FILE", requires = "photos")]
    model: Option<PathBuf>,

    #[command(flatten)]
    labelled: Labelled,

    /// A copy of the model's backbone, for use offline
    #[arg(long, value_name = "PATH", conflicts_with = "pred")]
    backbone: Option<PathBuf>,

    /// Multiply the frozen backbone in int8: faster on a CPU, and a little less exact
    #[arg(long, conflicts_with = "pred")]
    int8: bool,

    /// Also write each image's scores as CSV
    #[arg(long, value_name = "FILE")]
    per_image: Option<PathBuf>,

    #[command(flatten)]
    compute: Compute,
}

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let start = Instant::now();
    args.per_image.iter().try_for_each(padcod::report::check_csv_path)?;
    let evaluation = match &args.model {
        Some(model) => {
            let engine = args.compute.open()?;
            let dataset = args.labelled.open()?;
            let predictor = load_predictor(&engine, model, args.backbone, args.int8)?;
            let bar = progress_bar(dataset.len() as u64, "photos");
            predictor.evaluate(&dataset, || bar.inc(1))?
        }
        None => score_folders(args.pred.unwrap_or_default(), args.gt.unwrap_or_default())?,
    };
    if let Some(path) = args.per_image {
        evaluation.write_csv(path)?;
    }
    if evaluation.empty_masks > 0 {
        note(format!("{} masks show no object; their weighted F is 0", evaluation.empty_masks));
    }
    if evaluation.resized_predictions > 0 {
        note(format!("{} predictions were resized to their mask", evaluation.resized_predictions));
    }
    let text =
        format!("{}  ({} images)", scores(&evaluation.summary.scores), evaluation.summary.images);
    output.result(merged(&evaluation, json!({ "seconds": start.elapsed().as_secs_f64() })), text)
}
