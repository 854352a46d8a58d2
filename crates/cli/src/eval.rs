//! `padcod eval`.

use std::path::PathBuf;
use std::time::Instant;

use padcod::Protocol;
use padcod::data::{Split, TestSet};
use padcod::metrics::Metric;
use padcod::report::Grouping;
use serde_json::json;

use crate::compute::Compute;
use crate::labelled::{Labelled, remark};
use crate::model::{Passes, Trained};
use crate::named;
use crate::output::{Output, merged, note, progress_bar};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true).multiple(true).args(["pred", "data", "images"])))]
pub struct Args {
    /// A folder of predicted masks, with --gt; or else give --data, to score a model
    #[arg(long, value_name = "DIR", requires = "gt", conflicts_with_all = ["data", "images", "trained", "passes"])]
    pred: Option<PathBuf>,

    /// The true masks: a folder of them, or a data set
    #[arg(long, value_name = "DIR", requires = "pred")]
    gt: Option<PathBuf>,

    #[command(flatten)]
    labelled: Labelled,

    #[command(flatten)]
    binarise: Binarise,

    /// Also show the scores by size, category or super-class
    #[arg(long, value_name = "GROUPS,...", value_delimiter = ',', value_parser = named::<Grouping>)]
    by: Vec<Grouping>,

    /// Also write each image's scores as CSV
    #[arg(long, value_name = "FILE")]
    per_image: Option<PathBuf>,

    #[command(flatten)]
    trained: Trained,

    #[command(flatten)]
    passes: Passes,

    #[command(flatten)]
    compute: Compute,
}

#[derive(clap::Args)]
pub struct Binarise {
    /// Score maps that are 1 above this probability and 0 elsewhere, in place of the soft ones
    #[arg(long, alias = "binarize", value_name = "X", num_args = 0..=1, default_missing_value = "0.5")]
    binarise: Option<f64>,
}

impl Binarise {
    pub fn protocol(&self) -> anyhow::Result<Protocol> {
        Ok(self.binarise.map_or(Ok(Protocol::SOFT), Protocol::binarised)?)
    }
}

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let (start, protocol) = (Instant::now(), args.binarise.protocol()?);
    args.per_image.iter().try_for_each(padcod::report::check_csv_path)?;
    let (evaluation, published) = match args.pred.zip(args.gt) {
        Some((predictions, masks)) => {
            let set = TestSet::open(masks)?.with_object(args.labelled.object.choice());
            remark(set.remarks(), set.published(), Split::Test);
            (protocol.score_folder(predictions, &set)?, set.published().to_vec())
        }
        None => {
            let engine = args.compute.open()?;
            let dataset = args.labelled.open(Split::Test)?;
            let predictor = args.passes.predictor(args.trained.load(&engine)?)?;
            let bar = progress_bar(dataset.len() as u64, "photos");
            (
                predictor.evaluate_under(protocol, &dataset, || bar.inc(1))?,
                dataset.published().to_vec(),
            )
        }
    };
    evaluation.remarks().iter().for_each(note);

    if output.json {
        let groups: Vec<_> =
            Grouping::ALL.into_iter().flat_map(|by| evaluation.groups(by)).collect();
        let more = json!({
            "interval": evaluation.interval(),
            "groups": groups,
            "published": published,
            "seconds": start.elapsed().as_secs_f64(),
        });
        output.result(merged(&evaluation, more), "")?;
    } else {
        let mut text =
            format!("{} images: {protocol}\n\n{}", evaluation.summary.images, evaluation.table());
        for &by in &args.by {
            text += &format!("\n\n{}", evaluation.table_by(by, &Metric::USUAL));
        }
        output.result((), text)?;
    }
    // Last, so that a failure here does not cost the scores.
    Ok(args.per_image.map_or(Ok(()), |path| evaluation.write_csv(path))?)
}
