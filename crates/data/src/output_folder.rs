//! A folder of results, in which the user's own files and edits are safe.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::atomic::PARTIAL;
use crate::dataset::hash_file;
use crate::{Error, Result, write_atomically};

/// Lists the hash of each file that [`OutputFolder::write`] has written. Writers also lock it.
const RECORD: &str = ".padcod-outputs";

/// A folder that padcod is writing results to.
#[derive(Debug)]
pub struct OutputFolder {
    path: PathBuf,
    record: File,
}

impl OutputFolder {
    /// Makes the folder if need be. Unless another writer has it open, this also removes the hidden
    /// halves of files that a killed one has left.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let record = fs::create_dir_all(&path)
            .and_then(|()| {
                File::options().read(true).append(true).create(true).open(path.join(RECORD))
            })
            .map_err(|cause| Error::Write { path: path.clone(), cause })?;
        if record.try_lock().is_ok() {
            // Another writer's folder may lie inside this one.
            let is_ours = |entry: &walkdir::DirEntry| {
                entry.depth() == 0
                    || !entry.file_type().is_dir()
                    || !entry.path().join(RECORD).exists()
            };
            for entry in WalkDir::new(&path).into_iter().filter_entry(is_ours).flatten() {
                if entry.file_name().as_encoded_bytes().starts_with(PARTIAL.as_bytes()) {
                    let _ = fs::remove_file(entry.path());
                }
            }
        }
        // Some cluster file systems have no locks. There, nothing is ever removed.
        let _ = record.unlock().and_then(|()| record.lock_shared());
        Ok(Self { path, record })
    }

    /// Where it lies.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Checks that the file of this name is absent, or just as [`write`](Self::write) left it.
    pub fn check(&self, name: &str) -> Result<()> {
        let (path, record) = (self.path.join(name), self.path.join(RECORD));
        let written = fs::read(&record).map_err(Error::reading(&record))?;
        // A full disk may have cut a line within a letter.
        let written = String::from_utf8_lossy(&written);
        if !path.exists()
            || (path.is_file() && written.contains(hash_file(&path)?.to_hex().as_str()))
        {
            return Ok(());
        }
        Err(Error::WouldOverwrite(path))
    }

    /// Writes all of these files, or none if [`check`](Self::check) refuses any.
    pub fn write_all(&self, files: &[(impl AsRef<str>, Vec<u8>)]) -> Result<()> {
        files.iter().try_for_each(|(name, _)| self.check(name.as_ref()))?;
        files.iter().try_for_each(|(name, content)| self.write(name.as_ref(), content))
    }

    /// Writes a file, unless [`check`](Self::check) refuses.
    pub fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        self.check(name)?;
        // Recorded first, so that no kill leaves a file of ours that looks like the user's.
        let line = format!("{} {name}\n", blake3::hash(content));
        (&self.record)
            .write_all(line.as_bytes())
            .and_then(|()| self.record.sync_data())
            .map_err(|cause| Error::Write { path: self.path.join(RECORD), cause })?;
        write_atomically(self.path.join(name), |writer| writer.write_all(content))
    }
}
