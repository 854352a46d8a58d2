//! Folders of photos to folders of masks.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use padcod_data::{Photo, PhotoFile, find_photos};
use padcod_model::CodModel;

use crate::stamp::{self, Stamp};
use crate::{Error, Predictor, Result, workers};

/// Photos and where their masks will go, checked so that nothing of the user's is overwritten.
#[derive(Clone, Debug)]
pub struct PredictionPlan {
    photos: Vec<PhotoFile>,
    folder: PathBuf,
}

impl PredictionPlan {
    /// Plans `folder/<stem>.png` for each photo in the files and nested folders `inputs`, with
    /// sub-folders mirrored, and makes `folder`. Masks that padcod has written are not taken as photos.
    pub fn new(
        inputs: impl IntoIterator<Item: AsRef<Path>>,
        folder: impl Into<PathBuf>,
    ) -> Result<Self> {
        let (mut photos, folder) = (find_photos(inputs)?, folder.into());
        photos.retain(|photo| Stamp::read(&photo.path).is_none());
        if photos.is_empty() {
            return Err(Error::OnlyMasks);
        }
        // Made first, so that every spelling of its path can be resolved.
        std::fs::create_dir_all(&folder)
            .map_err(|source| Error::Folder { path: folder.clone(), source })?;
        let home = |file: &Path| std::path::absolute(file).ok()?.parent()?.canonicalize().ok();
        let homes: HashSet<PathBuf> = photos.iter().filter_map(|photo| home(&photo.path)).collect();
        for output in photos.iter().map(|photo| photo.output_in(&folder)) {
            if let Some(home) = home(&output).filter(|home| homes.contains(home)) {
                return Err(Error::OutputAmongInputs(home));
            }
            if output.exists() && Stamp::read(&output).is_none() {
                return Err(Error::WouldOverwrite(output));
            }
        }
        Ok(Self { photos, folder })
    }

    /// The photos.
    pub fn photos(&self) -> &[PhotoFile] {
        &self.photos
    }
}

/// What became of a plan's photos.
#[derive(Debug, Default)]
pub struct FolderOutcome {
    /// Masks that were written.
    pub written: usize,
    /// Masks that the same model had already made from the same photo.
    pub up_to_date: usize,
    /// The photos that have no mask, each with the reason.
    pub failed: Vec<(PathBuf, Error)>,
}

impl<M: Borrow<CodModel> + Sync> Predictor<M> {
    /// Writes the masks of a plan, calling `progress` after each photo. One that fails does not stop
    /// the others, and a rerun does only what is missing.
    pub fn predict_all(
        &self,
        plan: &PredictionPlan,
        progress: impl Fn() + Sync,
    ) -> Result<FolderOutcome> {
        let model_hash = stamp::hash_model(self.model(), self.is_int8())?;
        let write = |photo: &PhotoFile| -> Result<bool> {
            let (output, source) =
                (photo.output_in(&plan.folder), stamp::source(&model_hash, &photo.path));
            if Stamp::read(&output).is_some_and(|stamp| Some(stamp.source) == source) {
                return Ok(false);
            }
            if output.exists() && !Stamp::is_untouched(&output) {
                return Err(Error::WouldOverwrite(output));
            }
            stamp::write(
                &output,
                &self.predict(&Photo::open(&photo.path)?)?,
                &source.unwrap_or_default(),
            )?;
            Ok(true)
        };
        let results = workers::map(&plan.photos, |photo| {
            let result = write(photo);
            progress();
            result
        });
        let mut outcome = FolderOutcome::default();
        for (photo, result) in plan.photos.iter().zip(results) {
            match result {
                Ok(true) => outcome.written += 1,
                Ok(false) => outcome.up_to_date += 1,
                Err(error) => outcome.failed.push((photo.path.clone(), error)),
            }
        }
        Ok(outcome)
    }
}
