//! Per-image scores as CSV.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use padcod_data::write_atomically;
use padcod_metrics::Scores;

use crate::table::as_text;
use crate::{Error, Evaluation, Result};

const HEADER: &str = "stem,s_measure,e_mean,weighted_f,mae";

/// Checks that [`Evaluation::write_csv`] may replace what is at `path`: nothing, an empty file or
/// an earlier table of scores. Call it before scoring, to fail early.
pub fn check_csv_path(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    if !path.exists() {
        return Ok(());
    }
    // Reading a pipe or a terminal would wait for ever.
    if path.is_file() {
        let mut start = Vec::new();
        File::open(path)
            .and_then(|file| file.take(HEADER.len() as u64).read_to_end(&mut start))
            .map_err(|cause| padcod_data::Error::Read { path: path.to_owned(), cause })?;
        if start.is_empty() || start == HEADER.as_bytes() {
            return Ok(());
        }
    }
    Err(Error::NotScores(path.to_owned()))
}

impl Evaluation {
    /// Writes a row for each image: `stem,s_measure,e_mean,weighted_f,mae`. A path that
    /// [`check_csv_path`] refuses is an error.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        check_csv_path(&path)?;
        Ok(write_atomically(path, |writer| {
            let mut table = csv::Writer::from_writer(writer);
            table.write_record(HEADER.split(','))?;
            for image in &self.per_image {
                let Scores { s_measure, e_mean, weighted_f, mae } = image.scores;
                table.serialize((as_text(&image.stem), s_measure, e_mean, weighted_f, mae))?;
            }
            table.flush()
        })?)
    }
}
