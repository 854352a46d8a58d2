//! Finding out whether a folder is free, and keeping other processes out of it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;

use crate::listing::is_junk;
use crate::{Error, Result};

/// Whether a folder is absent, or holds only the system's files and hidden ones, such as ours from a
/// start that was cut short.
pub fn is_vacant(folder: &Path) -> Result<bool> {
    match fs::read_dir(folder) {
        Ok(entries) => Ok(entries.flatten().all(|entry| is_junk(&entry.file_name()))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        Err(error) => Err(Error::reading(folder)(error)),
    }
}

/// A file in `folder`, both made if need be, that is locked until it is dropped. `None` if another
/// process has locked it.
pub fn try_lock(folder: &Path, name: &str) -> Result<Option<File>> {
    let file = fs::create_dir_all(folder).and_then(|()| File::create(folder.join(name)));
    let file = file.map_err(|cause| Error::Write { path: folder.into(), cause })?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        // Some cluster file systems have no locks; work there must still be possible.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(Some(file)),
    }
}
