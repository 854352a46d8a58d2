//! `padcod ablate`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::ensure;
use padcod::Dataset;
use padcod::studies::{Ablation, Grid, Photos, Progress, Results, Runner};
use serde_json::{Map, Value, json};

use crate::compute::Compute;
use crate::data::Labelled;
use crate::display::Display;
use crate::output::{Output, note};
use crate::overrides::Overrides;

#[derive(clap::Args)]
pub struct Args {
    /// A name from `padcod list`, or a TOML file
    #[arg(value_name = "GRID")]
    grid: PathBuf,

    /// The folder for the runs and tables. Runs that are finished there are not repeated
    #[arg(long, value_name = "STUDY")]
    out: PathBuf,

    #[command(flatten)]
    labelled: Labelled,

    /// Labelled folders to score on, each on its own, in place of the grid's
    #[arg(long, value_name = "DIR", num_args = 1..)]
    test: Vec<PathBuf>,

    /// A name from `padcod list`, or a TOML file, in place of the grid's
    #[arg(long, value_name = "NAME|FILE")]
    recipe: Option<PathBuf>,

    /// Show the runs and which are finished, and do nothing
    #[arg(long)]
    dry_run: bool,

    /// Accepted as by `train`; a study always goes on where it stopped
    #[arg(long)]
    resume: bool,

    #[command(flatten)]
    overrides: Overrides,

    #[command(flatten)]
    compute: Compute,
}

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let engine = args.compute.open()?;
    let mut grid = Grid::load(&args.grid)?;
    grid.recipe = args.recipe.or(grid.recipe);
    if !args.test.is_empty() {
        grid.test = args.test.into_iter().map(|path| (path.display().to_string(), path)).collect();
    }
    let (variants, runner) = (grid.variants(&args.overrides)?, Runner::new(&args.out, &engine)?);
    let data = args.labelled.or(grid.data).open()?;
    ensure!(!data.is_empty(), "the grid names no photos to train on; give --data DIR");
    ensure!(!grid.test.is_empty(), "the grid names no photos to score on; give --test DIR");
    let (test_names, folders): (Vec<_>, Vec<_>) = grid.test.into_iter().unzip();
    let tests = folders
        .iter()
        .map(|folder| anyhow::Ok(Photos::new(Dataset::open(folder)?)?))
        .collect::<Result<_, _>>()?;
    let ablation =
        Ablation { title: grid.title, variants, data: Photos::new(data)?, test_names, tests };

    let (total, mut display) = (ablation.variants.len(), Display::default());
    let tell = |index: usize, what: &dyn std::fmt::Display| {
        note(format!("run {} of {total} ({}) {what}", index + 1, ablation.variants[index]));
    };
    let observer = |progress: Progress| {
        match progress {
            Progress::Training(event) => return display.show(event),
            Progress::Begins(_) if display.is_interrupted() => return ControlFlow::Break(()),
            Progress::Begins(index) => tell(index, &"begins"),
            Progress::Elsewhere(index) => tell(index, &"is being done by another process"),
            Progress::Failed(index, error) => tell(index, &format!("failed: {error}")),
            _ => {}
        }
        ControlFlow::Continue(())
    };
    let results =
        if args.dry_run { ablation.results(&runner) } else { ablation.run(&runner, observer)? };
    for (index, error) in results.failed.iter().filter(|_| args.dry_run) {
        tell(*index, &format!("cannot start: {error}"));
    }
    drop(display);

    let finished = results.outcomes.iter().flatten().count();
    note(format!(
        "{finished} of {total} runs are finished, {} of them from before",
        results.skipped
    ));
    output.result(as_json(&ablation, &results), ablation.summary(&results))?;
    ensure!(
        args.dry_run || results.failed.is_empty(),
        "{} of {total} runs failed",
        results.failed.len()
    );
    ensure!(
        args.dry_run || finished == total,
        "the study is not finished; the same command continues"
    );
    Ok(())
}

fn as_json(ablation: &Ablation, results: &Results) -> Value {
    let run = |index: usize| {
        let settings = ablation.variants[index].settings.iter();
        let settings: Map<_, _> =
            settings.map(|(key, value)| (key.clone(), json!(value))).collect();
        let error = results.failed.iter().find(|(failed, _)| *failed == index);
        let outcome = serde_json::to_value(&results.outcomes[index]).ok();
        json!({ "settings": settings, "result": outcome, "error": error.map(|(_, error)| error.to_string()) })
    };
    json!({
        "tests": ablation.test_names,
        "runs": (0..ablation.variants.len()).map(run).collect::<Vec<_>>(),
        "skipped": results.skipped,
        "failed": results.failed.len(),
    })
}
