//! Several methods on several sets.

mod files;
mod gallery;
mod main_table;
mod quoted;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use padcod_data::{PredictionFile, TestSet};
use padcod_metrics::{Metric, PairedTest};

pub use self::main_table::MainTable;
pub use self::quoted::Quoted;
use crate::{Error, Evaluation, Protocol, Result};

/// A method's saved predictions.
#[derive(Clone, Debug)]
pub struct Method {
    /// Its name in tables.
    pub name: String,
    /// A folder with a sub-folder of maps for each set, named like it. For a single set, the maps may
    /// lie in the folder itself.
    pub folder: PathBuf,
}

/// What to compare, and what to show of it.
#[derive(Debug)]
pub struct Comparison {
    /// The methods. The first is tested against each other, and orders the pictures.
    pub methods: Vec<Method>,
    /// The sets, each with its name.
    pub sets: Vec<(String, TestSet)>,
    /// How the predictions are scored.
    pub protocol: Protocol,
    /// The scores in the tables. The CSV files have all.
    pub metrics: Vec<Metric>,
    /// Published rows for the main table.
    pub quoted: Vec<Quoted>,
}

/// A comparison with its scores.
#[derive(Debug)]
pub struct Report {
    comparison: Comparison,
    /// In the order of the sets, and within one, of the methods.
    entries: Vec<Entry>,
}

/// One method on one set.
#[derive(Debug)]
struct Entry {
    method: String,
    set: String,
    files: Vec<PredictionFile>,
    evaluation: Evaluation,
    /// The set's first method against this one.
    test: Option<PairedTest>,
}

impl Comparison {
    /// Pairs all files, and then scores them. A method may lack a whole set, but no part of one.
    pub fn run(self) -> Result<Report> {
        ensure_distinct("methods", self.methods.iter().map(|method| &method.name))?;
        ensure_distinct("sets", self.sets.iter().map(|(name, _)| name))?;
        let mut paired = Vec::new();
        for (name, set) in &self.sets {
            for method in &self.methods {
                let alone = (self.sets.len() == 1).then(|| method.folder.clone());
                if let Some(folder) = sub_folder(&method.folder, name)?.or(alone) {
                    paired.push((method.name.clone(), name.clone(), set.pair(folder)?));
                }
            }
        }
        if let Some(method) =
            self.methods.iter().find(|method| paired.iter().all(|(name, ..)| *name != method.name))
        {
            let sets = self.sets.iter().map(|(name, _)| name.clone()).collect();
            return Err(Error::NoMaps { folder: method.folder.clone(), sets });
        }
        let mut entries: Vec<Entry> = Vec::new();
        for (method, set, files) in paired {
            let evaluation = self.protocol.score_files(&files)?;
            let first = entries.iter().find(|entry| entry.set == set);
            let test = first.and_then(|first| first.evaluation.against(&evaluation));
            entries.push(Entry { method, set, files, evaluation, test });
        }
        Ok(Report { entries, comparison: self })
    }
}

impl Report {
    /// Each method and set that was scored, with the outcome.
    pub fn evaluations(&self) -> impl Iterator<Item = (&str, &str, &Evaluation)> {
        self.entries.iter().map(|entry| (&*entry.method, &*entry.set, &entry.evaluation))
    }

    fn entry(&self, method: &str, set: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.method == method && entry.set == set)
    }

    /// The entries of each set that has any.
    fn by_set(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.set == b.set)
    }
}

fn ensure_distinct<'a>(
    kind: &'static str,
    mut names: impl ExactSizeIterator<Item = &'a String>,
) -> Result<()> {
    if names.len() == 0 {
        return Err(Error::NoImages);
    }
    let mut seen = HashSet::new();
    names
        .find(|name| !seen.insert(name.to_lowercase()))
        .map_or(Ok(()), |name| Err(Error::SameName { kind, name: name.clone() }))
}

/// The sub-folder of this name, in any letter case.
fn sub_folder(folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    let entries = fs::read_dir(folder)
        .map_err(|cause| padcod_data::Error::Read { path: folder.into(), cause })?;
    Ok(entries
        .flatten()
        .find(|entry| entry.file_name().eq_ignore_ascii_case(name) && entry.path().is_dir())
        .map(|entry| entry.path()))
}
