//! A run's `report.html`: its curves so far, and some of its masks.

use std::path::Path;

use padcod_data::Dataset;
use padcod_metrics::Metric;
use padcod_model::CodModel;
use padcod_predict::Predictor;
use padcod_report::{Chart, Figure, Page, Protocol, Table};
use serde::Deserialize;

use crate::log::read_log;
use crate::{Result, Validation};

const SAMPLES: usize = 6;
/// The loss is drawn as at most this many means.
const MAX_POINTS: usize = 300;

/// Photos whose masks the page shows.
pub(crate) struct Samples<'a> {
    pub photos: &'a Dataset,
    pub are_held_out: bool,
    /// The step whose weights draw the masks.
    pub step: u64,
}

pub(crate) fn write(folder: &Path, model: &CodModel, samples: Samples, steps: u64) -> Result<()> {
    let events = read_log(folder)?;
    let losses: Vec<(f64, f64)> = events
        .iter()
        .filter_map(|event| event["step"].as_f64().zip(event["loss"].as_f64()))
        .collect();
    let validations: Vec<_> =
        events.iter().filter_map(|event| Validation::deserialize(event).ok()).collect();
    let done = events.last().and_then(|event| event["step"].as_u64()).unwrap_or(0);

    let mut page = Page::new(&format!("Run {}", folder.file_name().unwrap_or_default().display()));
    page.paragraph(&format!(
        "Step {done} of {steps}, on the {}. config.toml has the settings.",
        model.engine()
    ));
    let mean = |part: &[(f64, f64)]| {
        (part[part.len() - 1].0, part.iter().map(|point| point.1).sum::<f64>() / part.len() as f64)
    };
    let smoothed = losses.chunks(losses.len().div_ceil(MAX_POINTS).max(1)).map(mean).collect();
    let chart = |title: &str, label: &str, lines| Chart {
        title: title.into(),
        labels: ["Step".into(), label.into()],
        lines,
    };
    let mut charts = vec![chart("Training", "Loss", vec![("loss".into(), smoothed)])];
    let line = |metric: Metric| {
        (
            metric.to_string(),
            validations.iter().map(|one| (one.step as f64, one.scores[metric])).collect(),
        )
    };
    if !validations.is_empty() {
        charts.push(chart(
            "Validation",
            "Score",
            [Metric::SMeasure, Metric::EMean, Metric::WeightedF].map(line).into(),
        ));
        charts.push(chart("Validation", "MAE", vec![line(Metric::Mae)]));
    }
    page.charts(&charts)?;
    if !validations.is_empty() {
        let row = |one: &Validation| {
            std::iter::once(one.step.to_string())
                .chain(Metric::USUAL.map(|metric| format!("{:.4}", one.scores[metric])))
                .collect()
        };
        let header =
            std::iter::once("step".into()).chain(Metric::USUAL.map(|metric| metric.to_string()));
        page.folded_table("Each validation", &Table::new(header, validations.iter().map(row)));
        page.paragraph(&format!("Protocol: {}.", Protocol::SOFT));
    }

    let (predictor, pairs, mut rows) = (Predictor::new(model), samples.photos.pairs(), Vec::new());
    for pair in pairs.iter().step_by(pairs.len().div_ceil(SAMPLES).max(1)) {
        let (photo, truth) = pair.load()?;
        let mask = predictor.predict(&photo)?;
        let s_measure =
            Protocol::SOFT.score(&pair.stem, mask.pixels(), &truth)?.measures.scores.s_measure;
        let prediction =
            Figure::of_map(mask.pixels(), ["prediction".into(), format!("S {s_measure:.3}")]);
        rows.push((
            pair.stem.clone(),
            vec![
                Figure::of_photo(&photo, ["photo"]),
                Figure::of_map(truth.pixels(), ["truth"]),
                prediction,
            ],
        ));
    }
    let kind = if samples.are_held_out { "Held-out" } else { "Training" };
    page.heading(&format!("{kind} photos, after step {}", samples.step)).strips(&rows)?;
    Ok(page.write(folder.join("report.html"))?)
}
