//! `padcod report`.

use std::path::{Path, PathBuf};

use padcod::data::{OutputFolder, TestSet};
use padcod::metrics::Metric;
use padcod::report::{Comparison, Method, Quoted};
use serde_json::json;

use crate::eval::Binarise;
use crate::labelled::Object;
use crate::named;
use crate::output::{Output, merged, note};

#[derive(clap::Args)]
pub struct Args {
    /// Each method's folder, with a sub-folder of maps for each set; the first is tested against the others
    #[arg(long, value_name = "[NAME=]DIR", num_args = 1.., required = true)]
    pred: Vec<PathBuf>,

    /// Each set: a data set, or a folder of masks
    #[arg(long, value_name = "[NAME=]DIR", num_args = 1.., required = true)]
    gt: Vec<PathBuf>,

    /// The folder for the page, the tables and the curves
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// The scores in the tables, by their JSON keys
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', value_parser = named::<Metric>,
        default_values = Metric::USUAL.map(Metric::key))]
    scores: Vec<Metric>,

    /// Add the published rows whose names hold one of these, or all of them
    #[arg(long, value_name = "NAME", num_args = 0.., default_missing_value = "")]
    published: Vec<String>,

    #[command(flatten)]
    binarise: Binarise,

    #[command(flatten)]
    object: Object,
}

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let method = |argument: &PathBuf| {
        let (name, folder) = name_and_path(argument);
        let own = || {
            folder
                .canonicalize()
                .unwrap_or(folder.into())
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string()
        };
        Method { name: name.unwrap_or_else(own), folder: folder.into() }
    };
    let set = |argument: &PathBuf| {
        let (name, path) = name_and_path(argument);
        let set = TestSet::open(path)?.with_object(args.object.choice());
        anyhow::Ok((name.unwrap_or_else(|| set.name()), set))
    };
    let mut quoted = Vec::new();
    for name in &args.published {
        let new: Vec<_> =
            Quoted::named(name)?.into_iter().filter(|method| !quoted.contains(method)).collect();
        quoted.extend(new);
    }
    let comparison = Comparison {
        methods: args.pred.iter().map(method).collect(),
        sets: args.gt.iter().map(set).collect::<Result<_, _>>()?,
        protocol: args.binarise.protocol()?,
        metrics: args.scores,
        quoted,
    };
    // A folder that cannot be written must not show only after the scoring.
    OutputFolder::open(&args.out)?;
    let report = comparison.run()?;
    report.write(&args.out)?;

    let page = args.out.join("report.html");
    note(format!("written: {}, with its tables and curves", page.display()));
    let results: Vec<_> = report
        .evaluations()
        .map(|(method, set, evaluation)| {
            merged(json!({ "method": method, "set": set }), evaluation)
        })
        .collect();
    output.result(json!({ "results": results, "page": page.to_string_lossy() }), report.table())
}

/// `NAME=DIR`, unless the whole is a path that exists.
fn name_and_path(argument: &Path) -> (Option<String>, &Path) {
    match argument.to_str().and_then(|text| text.split_once('=')).filter(|_| !argument.exists()) {
        Some((name, path)) => (Some(name.into()), Path::new(path)),
        None => (None, argument),
    }
}
