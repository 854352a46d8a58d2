//! Folders of photos to folders of results.

use std::borrow::Borrow;
use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use ndarray::Axis;
use padcod_data::{Mask, Photo, PhotoFile, open_map};
use padcod_model::CodModel;

use crate::stamp::{self, Source, Stamp};
use crate::{
    Confidence, Error, Outputs, PredictionPlan, Predictor, Regions, Result, listings, workers,
};

/// What was found in one photo.
#[derive(Clone, Debug, PartialEq)]
pub struct Findings {
    /// The photo.
    pub photo: PhotoFile,
    /// How sure the model is.
    pub confidence: Confidence,
    /// The area and boxes, if the plan has a table or a sheet to list them in.
    pub regions: Option<Regions>,
}

/// What became of a plan's photos.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct FolderOutcome {
    /// Photos for which something was written.
    pub written: usize,
    /// Photos whose pictures the same model and options had made already.
    pub up_to_date: usize,
    /// What was found in all of those, in the plan's order.
    pub findings: Vec<Findings>,
    /// The photos that lack a result, each with the reason.
    pub failed: Vec<(PathBuf, Error)>,
}

impl<M: Borrow<CodModel> + Sync> Predictor<M> {
    /// Writes the results of a plan, calling `progress` after each photo. One that fails does not stop
    /// the others, though a full disk does, and a rerun does only what is missing.
    pub fn predict_all(
        &self,
        plan: &PredictionPlan,
        progress: impl Fn() + Sync,
    ) -> Result<FolderOutcome> {
        let model_hash = stamp::hash_model(self.model(), self.options())?;
        let is_stuck = AtomicBool::new(false);
        let results = workers::map(plan.photos(), |file| {
            if is_stuck.load(Ordering::Relaxed) {
                return None;
            }
            let source = Source::of(&model_hash, &file.path);
            let result = source.and_then(|source| self.complete(plan, file, &source));
            is_stuck.fetch_or(result.as_ref().is_err_and(Error::is_of_the_disk), Ordering::Relaxed);
            progress();
            Some(result)
        });
        let mut outcome = FolderOutcome::default();
        for (file, result) in plan.photos().iter().zip(results) {
            match result {
                Some(Ok((findings, wrote))) => {
                    *if wrote { &mut outcome.written } else { &mut outcome.up_to_date } += 1;
                    outcome.findings.push(findings);
                }
                Some(Err(error)) if error.is_of_the_disk() => return Err(error),
                Some(Err(error)) => outcome.failed.push((file.path.clone(), error)),
                None => {}
            }
        }
        listings::write(plan, &outcome)?;
        Ok(outcome)
    }

    /// Writes what one photo lacks, and tells whether that was anything. All else follows from the
    /// soft mask, so the model runs only if that is missing.
    fn complete(
        &self,
        plan: &PredictionPlan,
        file: &PhotoFile,
        source: &Source,
    ) -> Result<(Findings, bool)> {
        // First, or a raw file would be blamed for the result of the JPEG beside it.
        file.check_format()?;
        let (folder, Outputs { csv, sheet, threshold, .. }) = (plan.folder.path(), plan.outputs);
        let (path, photo, mask) = (file.output_in(folder), OnceCell::new(), OnceCell::new());
        let photo = || once(&photo, || Ok(Photo::open(&file.path)?));

        let finished = Stamp::of_finished(&path, source)?;
        let mut wrote = finished.is_none();
        let confidence = match finished {
            Some(confidence) => confidence,
            None => {
                let prediction = self.examine(photo()?)?;
                let (mask, confidence) =
                    (mask.get_or_init(|| prediction.mask()), prediction.confidence());
                Stamp::write(&path, mask.pixels().insert_axis(Axis(2)), source, confidence)?;
                confidence
            }
        };
        let mask = || once(&mask, || Ok(Mask::from(open_map(&path)?)));
        for picture in plan.outputs.pictures() {
            let pixels = stamp::hash_pixels(mask()?.pixels().insert_axis(Axis(2)));
            let (path, source) = (
                file.output_in(folder.join(picture.folder())),
                source.with(&format!("{pixels} {threshold}")),
            );
            if Stamp::of_finished(&path, &source)?.is_none() {
                Stamp::write(
                    &path,
                    picture.draw(photo()?, mask()?, threshold)?.view(),
                    &source,
                    confidence,
                )?;
                wrote = true;
            }
        }
        let regions = if csv || sheet { Some(Regions::of(mask()?, threshold)) } else { None };
        Ok((Findings { photo: file.clone(), confidence, regions }, wrote))
    }
}

/// The cell's content, which `make` gives the first time.
fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
