//! Per-image scores as CSV.

use std::path::Path;

use padcod_data::write_atomically;
use padcod_metrics::Scores;

use crate::{Evaluation, Result};

impl Evaluation {
    /// Writes a row for each image: `stem,s_measure,e_mean,weighted_f,mae`.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(write_atomically(path, |writer| {
            let mut table = csv::Writer::from_writer(writer);
            table.write_record(["stem", "s_measure", "e_mean", "weighted_f", "mae"])?;
            for image in &self.per_image {
                let Scores { s_measure, e_mean, weighted_f, mae } = image.scores;
                table.serialize((as_text(&image.stem), s_measure, e_mean, weighted_f, mae))?;
            }
            table.flush()
        })?)
    }
}

/// Puts an apostrophe before what a spreadsheet would run as a formula.
fn as_text(cell: &str) -> String {
    let is_formula = cell.starts_with(['=', '+', '-', '@', '\t', '\r']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}
