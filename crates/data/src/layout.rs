//! Where a data set keeps its photos and its masks.

use std::fs;
use std::path::{Path, PathBuf};

use crate::listing::is_junk;
use crate::{Error, Result};

/// Lower-case folder names. Each may also end a name after a hyphen, as in `DUTS-TR-Image`.
const PHOTO_FOLDERS: &[&str] = &["images", "image", "imgs"];
const MASK_FOLDERS: &[&str] = &["masks", "mask", "gt", "ground_truth_mask"];

/// The (photos, masks) folders of the data set in `root`.
pub(crate) fn locate(root: &Path) -> Result<(PathBuf, PathBuf)> {
    let folders = sub_folders(root)?;
    if let Some(found) = recognise(&folders) {
        return Ok(found);
    }
    let is_set = |folder: &PathBuf| sub_folders(folder).is_ok_and(|f| recognise(&f).is_some());
    let sets: Vec<_> = folders.into_iter().filter(is_set).collect();
    if sets.is_empty() {
        Err(Error::UnknownLayout(root.to_owned()))
    } else {
        Err(Error::NestedSets { folder: root.to_owned(), sets })
    }
}

fn recognise(folders: &[PathBuf]) -> Option<(PathBuf, PathBuf)> {
    the_one_named(folders, PHOTO_FOLDERS).zip(the_one_named(folders, MASK_FOLDERS))
}

fn the_one_named(folders: &[PathBuf], names: &[&str]) -> Option<PathBuf> {
    let mut matches = folders.iter().filter(|folder| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.rsplit('-').next().is_some_and(|ending| names.contains(&ending))
    });
    matches.next().filter(|_| matches.next().is_none()).cloned()
}

fn sub_folders(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(folder).map_err(Error::reading(folder))? {
        let entry = entry.map_err(Error::reading(folder))?;
        if !is_junk(&entry.file_name()) && entry.path().is_dir() {
            folders.push(entry.path());
        }
    }
    folders.sort();
    Ok(folders)
}
