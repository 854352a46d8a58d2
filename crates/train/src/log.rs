//! A run's log: one JSON object for each event, and its numbers again for TensorBoard.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use padcod_data::write_atomically;
use padcod_report::EventFile;
use serde_json::Value;

use crate::{Error, Event, Result};

pub const LOG: &str = "log.jsonl";

/// The time that the steps of the run in `folder` have taken, over all its starts.
pub fn training_seconds(folder: &Path) -> Result<f64> {
    Ok(read_log(folder)?.iter().filter_map(|event| event["seconds"].as_f64()).sum())
}

/// Whether the run in `folder` last computed in f32.
pub fn ran_in_f32(folder: &Path) -> Result<bool> {
    Ok(read_log(folder)?.iter().rev().find_map(|event| event["dtype"].as_str()) == Some("f32"))
}

/// The events of the run in `folder`.
pub fn read_log(folder: &Path) -> Result<Vec<Value>> {
    Ok(bytes_of(&folder.join(LOG))?
        .split(|&byte| byte == b'\n')
        .flat_map(serde_json::from_slice)
        .collect())
}

fn bytes_of(log: &Path) -> Result<Vec<u8>> {
    if log.exists() { fs::read(log).map_err(Error::io(log)) } else { Ok(Vec::new()) }
}

pub struct Log {
    file: File,
    path: PathBuf,
    board: EventFile,
}

impl Log {
    /// Opens the log in `folder` to go on after `step`. Later lines are of work that was lost, and go.
    pub fn after(step: u64, folder: &Path) -> Result<Self> {
        let path = folder.join(LOG);
        let earlier = bytes_of(&path)?;
        let is_kept = |line: &&[u8]| {
            let event = serde_json::from_slice::<Value>(line);
            line.ends_with(b"\n")
                && event.is_ok_and(|event| event["step"].as_u64().is_some_and(|at| at <= step))
        };
        let mut kept = earlier.split_inclusive(|&byte| byte == b'\n').filter(is_kept);
        write_atomically(&path, |writer| kept.try_for_each(|line| writer.write_all(line)))?;
        let file = File::options().append(true).open(&path).map_err(Error::io(&path))?;
        Ok(Self { file, path, board: EventFile::create(&folder.join("tensorboard"), step + 1)? })
    }

    pub fn write(&mut self, event: &Event) -> Result<()> {
        event.scalars().map_or(Ok(()), |(step, scalars)| self.board.add(step, scalars))?;
        let line = serde_json::to_string(event).map_err(std::io::Error::from);
        line.and_then(|line| self.file.write_all((line + "\n").as_bytes()))
            .map_err(Error::io(&self.path))
    }
}
