//! The table of a paper: a row for each method, and some scores for each set.

use std::fmt;

use padcod_data::Split;
use padcod_metrics::Metric;

use super::Report;
use crate::Table;
use crate::escape::{latex, markdown, printable};

/// One method's score, by a set's name here and its published one.
type Lookup<'a> = dyn Fn(&str, Option<&str>, Metric) -> Option<f64> + 'a;

/// Methods by sets and scores, with each column's best marked. It displays as Markdown.
#[derive(Clone, Debug)]
pub struct MainTable {
    sets: Vec<String>,
    metrics: Vec<Metric>,
    /// A quoted method's name says so.
    rows: Vec<(String, Vec<Option<f64>>)>,
    notes: Vec<String>,
}

impl Report {
    /// The main table.
    pub fn table(&self) -> MainTable {
        let all = &self.comparison;
        let row = |score: &Lookup| -> Vec<_> {
            let columns = all
                .sets
                .iter()
                .flat_map(|set| all.metrics.iter().map(move |&metric| (set, metric)));
            let cell = |((name, set), metric): (&(String, padcod_data::TestSet), Metric)| match set
                .published()
            {
                [only] if !only.is_for_training => score(name, Some(only.name), metric),
                _ => score(name, None, metric),
            };
            columns.map(cell).collect()
        };
        let (mut rows, mut notes) = (Vec::new(), vec![format!("Protocol: {}.", all.protocol)]);
        for method in &all.methods {
            rows.push((
                method.name.clone(),
                row(&|set, _, metric| {
                    Some(self.entry(&method.name, set)?.evaluation.summary.scores[metric])
                }),
            ));
        }
        for (name, set) in &all.sets {
            let misuses = set.published().iter().filter_map(|set| set.misuse_as(Split::Test));
            notes.extend(
                set.remarks()
                    .iter()
                    .cloned()
                    .chain(misuses)
                    .map(|remark| format!("{name}: {remark}.")),
            );
            for method in &all.methods {
                let remarks = self
                    .entry(&method.name, name)
                    .map_or(vec![format!("it has no sub-folder {name}")], |entry| {
                        entry.evaluation.remarks()
                    });
                notes.extend(
                    remarks.iter().map(|remark| format!("{} on {name}: {remark}.", method.name)),
                );
            }
        }
        let mut sources = Vec::new();
        for method in &all.quoted {
            let scores = row(&|_, published, metric| method.score(published?, metric));
            if scores.iter().any(Option::is_some) {
                rows.push((format!("{} (quoted)", method.name), scores));
                sources.push(format!("{} from {}", method.name, method.source));
            }
        }
        if !sources.is_empty() {
            notes.push(format!(
                "Quoted rows were not scored here. They are for the official test sets, after training on CAMO with COD10K: {}.",
                sources.join("; ")
            ));
        }
        // Beside rows for the whole set, a part of it must show in print, where the notes do not.
        let heading = |(name, set): &(String, padcod_data::TestSet)| match set.published() {
            [only]
                if only.found != only.official && !only.is_for_training && !sources.is_empty() =>
            {
                format!("{name} ({} of {})", only.found, only.official)
            }
            _ => name.clone(),
        };
        MainTable {
            sets: all.sets.iter().map(heading).collect(),
            metrics: all.metrics.clone(),
            rows,
            notes,
        }
    }
}

impl MainTable {
    /// The protocol, any count that is not the official one, and the sources of quoted rows.
    pub(crate) fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether a cell of [`cells`](Self::cells) is the best of several in its column, as it is rounded.
    pub(crate) fn is_best(&self, row: usize, column: usize) -> bool {
        let Some(column) = column.checked_sub(1) else { return false };
        let sign = if self.metrics[column % self.metrics.len()].is_error() { -1.0 } else { 1.0 };
        let merit = |(_, scores): &(String, Vec<Option<f64>>)| {
            Some(sign * rounded(scores[column]).parse::<f64>().ok()?)
        };
        let all: Vec<f64> = self.rows.iter().filter_map(merit).collect();
        all.len() > 1 && merit(&self.rows[row]) == all.into_iter().reduce(f64::max)
    }

    /// The plain text of each cell.
    pub(crate) fn cells(&self) -> Table {
        let columns = self
            .sets
            .iter()
            .flat_map(|set| self.metrics.iter().map(move |metric| format!("{set} {metric}")));
        let row = |(name, scores): &(String, Vec<_>)| {
            std::iter::once(name.clone()).chain(scores.iter().copied().map(rounded)).collect()
        };
        Table::new(std::iter::once("method".into()).chain(columns), self.rows.iter().map(row))
    }

    /// A `tabular` for the package `booktabs`, with the notes as comments.
    pub fn to_latex(&self) -> String {
        let width = self.metrics.len();
        let sets = self
            .sets
            .iter()
            .map(|set| format!(" & \\multicolumn{{{width}}}{{c}}{{{}}}", latex(set)));
        let rules = (0..self.sets.len())
            .map(|set| format!("\\cmidrule(lr){{{}-{}}}", 2 + set * width, 1 + (set + 1) * width));
        let heading = |metric: &Metric| {
            format!(" & {metric} $\\{}arrow$", if metric.is_error() { "down" } else { "up" })
        };
        let mut lines: Vec<String> =
            self.notes.iter().map(|note| format!("% {}", printable(note))).collect();
        lines.extend([
            format!("\\begin{{tabular}}{{l{}}}\n\\toprule", "c".repeat(width * self.sets.len())),
            sets.collect::<String>() + " \\\\",
            rules.collect(),
            format!(
                "Method{} \\\\\n\\midrule",
                self.metrics.iter().map(heading).collect::<String>().repeat(self.sets.len())
            ),
        ]);
        lines.join("\n") + &self.cells().latex_body(|row, column| self.is_best(row, column))
    }
}

impl fmt::Display for MainTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            self.cells().marked(markdown, ["**", "**"], |row, column| self.is_best(row, column))
        )?;
        self.notes.iter().try_for_each(|note| write!(f, "\n\n{}", markdown(note)))
    }
}

fn rounded(score: Option<f64>) -> String {
    score.map_or(String::new(), |score| format!("{score:.3}"))
}
