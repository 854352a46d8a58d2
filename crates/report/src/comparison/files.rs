//! A report's folder: its page, its tables and its curves.

use std::path::Path;

use padcod_data::OutputFolder;
use padcod_metrics::{Curve, Curves, Interval, Metric, PairedTest, Summary};

use super::{Entry, Report, gallery};
use crate::tables::with_interval;
use crate::{Chart, Grouping, Page, Result, Table};

impl Report {
    /// Writes `report.html`, the main table as `table.md`, `table.csv` and `table.tex`, all scores in
    /// `scores.csv`, `tests.csv` and `images.csv`, and each set's curves as SVG. If any of these would
    /// replace a file that padcod did not write, or that has been edited since, none is written.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let table = self.table();
        let mut files = vec![
            ("report.html".to_owned(), self.page()?.to_string().into_bytes()),
            ("table.md".into(), format!("{table}\n").into()),
            (
                "table.csv".into(),
                table.cells().with_column("protocol", &self.comparison.protocol).to_csv(),
            ),
            ("table.tex".into(), table.to_latex().into()),
            ("scores.csv".into(), self.all_scores().to_csv()),
            ("tests.csv".into(), self.all_tests().to_csv()),
            ("images.csv".into(), self.all_images().to_csv()),
        ];
        for (index, entries) in self.by_set().enumerate() {
            let set: String = entries[0]
                .set
                .chars()
                .take(40)
                .map(|letter| if letter.is_alphanumeric() { letter } else { '-' })
                .collect();
            for (kind, chart) in charts(entries) {
                files.push((format!("{}-{set}-{kind}.svg", index + 1), chart.to_svg()?.into()));
            }
        }
        Ok(OutputFolder::open(folder)?.write_all(&files)?)
    }

    fn page(&self) -> Result<Page> {
        let (table, metrics, mut page) =
            (self.table(), &self.comparison.metrics, Page::new("Scores"));
        page.marked_table(&table.cells(), |row, column| table.is_best(row, column));
        table.notes().iter().fold(&mut page, |page, note| page.paragraph(note));
        let header = |first: &str| {
            std::iter::once(first.to_owned())
                .chain(metrics.iter().map(Metric::to_string))
                .collect::<Vec<_>>()
        };
        let row = |name: String, cell: &dyn Fn(Metric) -> String| {
            std::iter::once(name).chain(metrics.iter().copied().map(cell)).collect()
        };
        for entries in self.by_set() {
            let (first, outcome) = (&entries[0], &entries[0].evaluation);
            page.heading(&first.set).paragraph(&format!(
                "{} images, {} of them without an object. In brackets are 95% bootstrap intervals over the images.",
                outcome.summary.images, outcome.empty_masks
            ));
            let scores = entries.iter().map(|Entry { method, evaluation, .. }| {
                let interval = evaluation.interval();
                row(method.clone(), &|metric| {
                    with_interval(evaluation.summary.scores, interval, metric)
                })
            });
            page.table(&Table::new(header("method"), scores));
            let differences =
                tests(entries).map(|(other, PairedTest { difference, interval, p })| {
                    let cell = |metric| {
                        format!(
                            "{}, p = {:.4}",
                            with_interval(difference, Some(interval), metric),
                            p[metric]
                        )
                    };
                    row(other.method.clone(), &cell)
                });
            let differences = Table::new(header(&format!("{} less", first.method)), differences);
            if !differences.rows.is_empty() {
                page.sub_heading("Paired tests").table(&differences);
            }
            page.charts(&charts(entries).map(|(_, chart)| chart))?;
            for (by, entry) in Grouping::ALL
                .into_iter()
                .flat_map(|by| entries.iter().map(move |entry| (by, entry)))
            {
                let groups = entry.evaluation.table_by(by, metrics);
                if !groups.rows.is_empty() {
                    page.folded_table(&format!("{} by {}", entry.method, by.name()), &groups);
                }
            }
            gallery::add(&mut page, entries, self.comparison.protocol)?;
        }
        Ok(page)
    }

    /// A row for each score of each method, on each whole set and each of its groups.
    fn all_scores(&self) -> Table {
        let mut rows = Vec::new();
        for Entry { method, set, evaluation, .. } in &self.entries {
            let groups = Grouping::ALL.into_iter().flat_map(|by| evaluation.groups(by));
            let groups =
                groups.map(|group| (group.by.name(), group.name, group.summary, group.interval));
            let whole = ("", String::new(), evaluation.summary, evaluation.interval());
            for (by, group, Summary { scores, images }, interval) in
                std::iter::once(whole).chain(groups)
            {
                rows.extend(Metric::ALL.iter().map(|&metric| {
                    let [low, high] = interval
                        .map(|Interval { low, high }| {
                            [low, high].map(|end| end[metric].to_string())
                        })
                        .unwrap_or_default();
                    [
                        method,
                        set,
                        by,
                        &group,
                        &images.to_string(),
                        metric.key(),
                        &scores[metric].to_string(),
                        &low,
                        &high,
                    ]
                    .map(String::from)
                    .into()
                }));
            }
        }
        let header = ["method", "set", "by", "group", "images", "score", "value", "low", "high"];
        Table::new(header, rows).with_column("protocol", &self.comparison.protocol)
    }

    fn all_tests(&self) -> Table {
        let mut rows = Vec::new();
        for entries in self.by_set() {
            for (other, PairedTest { difference, interval, p }) in tests(entries) {
                rows.extend(Metric::ALL.iter().map(|&metric| {
                    let numbers = [difference, interval.low, interval.high, p]
                        .map(|scores| scores[metric].to_string());
                    [&*other.set, &entries[0].method, &other.method, metric.key()]
                        .map(String::from)
                        .into_iter()
                        .chain(numbers)
                        .collect()
                }));
            }
        }
        let header = ["set", "first", "second", "score", "difference", "low", "high", "p"];
        Table::new(header, rows).with_column("protocol", &self.comparison.protocol)
    }

    fn all_images(&self) -> Table {
        let tables = self.entries.iter().map(|entry| {
            entry
                .evaluation
                .table_of_images()
                .with_column("method", &entry.method)
                .with_column("set", &entry.set)
        });
        tables.fold(Table::default(), |mut all, mut table| {
            all.rows.append(&mut table.rows);
            Table { rows: all.rows, ..table }
        })
    }
}

/// One set's first method against each other.
fn tests(entries: &[Entry]) -> impl Iterator<Item = (&Entry, PairedTest)> {
    entries.iter().filter_map(|other| Some((other, other.test?)))
}

fn charts(entries: &[Entry]) -> [(&'static str, Chart); 3] {
    let curves: Vec<_> =
        entries.iter().map(|entry| (entry.method.clone(), entry.evaluation.curves())).collect();
    // Threshold 0 marks every pixel, whatever the method, and would only stretch the axes.
    let chart = |labels: [&str; 2], axes: &dyn Fn(&Curves) -> [Curve; 2]| {
        let points = |[xs, ys]: [Curve; 2]| xs.into_iter().zip(ys).skip(1).collect();
        let lines =
            curves.iter().map(|(method, curves)| (method.clone(), points(axes(curves)))).collect();
        Chart { title: entries[0].set.clone(), labels: labels.map(String::from), lines }
    };
    let thresholds: Curve = std::array::from_fn(|threshold| threshold as f64);
    [
        ("pr", chart(["Recall", "Precision"], &|curves| [curves.recall, curves.precision])),
        ("f", chart(["Threshold", "F-measure"], &|curves| [thresholds, curves.f])),
        ("e", chart(["Threshold", "E-measure"], &|curves| [thresholds, curves.e])),
    ]
}
