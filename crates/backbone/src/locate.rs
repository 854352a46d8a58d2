//! Finding a backbone's file.

use std::fs::File;
use std::path::{Path, PathBuf};

use padcod_ops::TensorFile;

use crate::notes::files_beside;
use crate::{Backbone, Error, Origin, Result, WeightSet, hub};

/// Where the sets that are not on the hub are looked for, from the working folder.
const DOWNLOADS: &str = "pretrained";

impl Backbone {
    /// Its file, unless that comes from the hub.
    fn local_file(&self) -> Result<Option<PathBuf>> {
        let (path, absence) = match (self, self.weight_set()) {
            (Self::File(path), _) => (path.clone(), Error::NoFile(path.clone())),
            (_, Some(&WeightSet { name, source: address, .. }))
                if address.starts_with("https:") =>
            {
                let place =
                    Path::new(DOWNLOADS).join(address.rsplit('/').next().unwrap_or_default());
                (place.clone(), Error::NotOnTheHub { name, address, place })
            }
            _ => return Ok(None),
        };
        if path.exists() {
            Ok(Some(std::path::absolute(&path).unwrap_or(path)))
        } else {
            Err(absence)
        }
    }

    /// What tells these weights from others, without fetching any: their name on the hub, or else a
    /// hash of their file and of those that describe it.
    pub fn fingerprint(&self) -> Result<String> {
        let Some(path) = self.local_file()? else { return Ok(self.to_string()) };
        let mut hasher = blake3::Hasher::new();
        for path in files_beside(&path).chain([path.clone()]) {
            let read = File::open(&path).and_then(|file| hasher.update_reader(file).map(drop));
            read.map_err(|cause| Error::Read { path, cause })?;
        }
        Ok(hasher.finalize().to_string())
    }
}

/// A backbone's file, and its commit if it is the hub's.
pub fn locate(backbone: &Backbone, expected: Option<&Origin>) -> Result<(PathBuf, Option<String>)> {
    if let Some(path) = backbone.local_file()? {
        return Ok((path, None));
    }
    let repository = backbone.weight_set().map_or(backbone.to_string(), |set| set.source.into());
    let revision = expected.and_then(|origin| origin.revision.as_deref());
    let path = hub::fetch(&repository, "model.safetensors", revision, |path| {
        TensorFile::open(path).is_ok()
    })?;
    // The cache keeps each file in a folder that is named after its commit.
    let commit =
        path.parent().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
    if backbone.weight_set().is_none() && expected.is_none() {
        hub::fetch(&repository, "config.json", commit.as_deref(), |path| {
            std::fs::read_to_string(path).is_ok_and(|text| text.contains(r#""architecture""#))
        })?;
    }
    Ok((path, commit))
}
