//! Scoring one prediction, and a set of them.

use std::path::Path;

use ndarray::ArrayView2;
use padcod_data::{Mask, PredictionFile, TestSet, open_map};
use padcod_metrics::{
    Accumulator, Curves, Interval, Measures, PairedTest, Scores, Summary, measure,
};
use rayon::prelude::*;
use serde::Serialize;

use crate::{Error, Protocol, Result};

/// The outcome for one image.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageScores {
    /// The image's name.
    pub stem: String,
    /// Its scores and curves.
    pub measures: Measures,
    /// Whether the prediction was resized to the mask.
    pub resized: bool,
    /// Whether the prediction, as it was measured, has a single level.
    pub is_flat: bool,
}

/// The outcome for a set. It serialises as one flat object, without the single images.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The scores and the number of images.
    #[serde(flatten)]
    pub summary: Summary,
    /// How many masks have no object, which makes every F-measure 0 for any prediction.
    pub empty_masks: usize,
    /// How many predictions were resized to their mask.
    pub resized_predictions: usize,
    /// How the predictions were scored.
    pub protocol: Protocol,
    /// Each image's outcome.
    #[serde(skip)]
    pub per_image: Vec<ImageScores>,
}

impl Evaluation {
    /// Sums up the outcomes of at least one image, which were scored under `protocol`.
    pub fn new(per_image: Vec<ImageScores>, protocol: Protocol) -> Result<Self> {
        Ok(Self {
            summary: accumulate(&per_image).summary().ok_or(Error::NoImages)?,
            empty_masks: per_image
                .iter()
                .filter(|image| image.measures.object_share() == 0.0)
                .count(),
            resized_predictions: per_image.iter().filter(|image| image.resized).count(),
            protocol,
            per_image,
        })
    }

    /// What a user should know of its masks and predictions.
    pub fn remarks(&self) -> Vec<String> {
        let counts = [
            (self.empty_masks, "masks show no object; their F-measures, IoU and Dice are 0"),
            (self.resized_predictions, "predictions were resized to their mask"),
            (
                self.per_image.iter().filter(|image| image.is_flat).count(),
                "predictions are blank; if they should not be, save them as grey levels from 0 to 255",
            ),
        ];
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect()
    }

    /// The mean curves.
    pub fn curves(&self) -> Curves {
        accumulate(&self.per_image).curves().unwrap_or_default()
    }

    /// Each image's [term](Accumulator::term_of) in the summary.
    pub fn terms(&self) -> Vec<Scores> {
        terms(&self.per_image)
    }

    /// A bootstrap interval around each score; `None` for a single image.
    pub fn interval(&self) -> Option<Interval> {
        Interval::of_mean(&self.terms())
    }

    /// This method against another; `None` unless both were scored on the same two or more images.
    pub fn against(&self, other: &Self) -> Option<PairedTest> {
        let [own, others] =
            [self, other].map(|all| all.per_image.iter().map(|image| image.stem.to_lowercase()));
        PairedTest::of(&self.terms(), &other.terms()).filter(|_| own.eq(others))
    }
}

pub(crate) fn accumulate<'a>(images: impl IntoIterator<Item = &'a ImageScores>) -> Accumulator {
    images.into_iter().map(|image| &image.measures).collect()
}

/// The images' terms in their own summary.
pub(crate) fn terms<'a>(images: impl IntoIterator<Item = &'a ImageScores> + Clone) -> Vec<Scores> {
    let set = accumulate(images.clone());
    images.into_iter().map(|image| set.term_of(&image.measures)).collect()
}

impl Protocol {
    /// Scores an `(H, W)` prediction against its mask, first resizing it if their sizes differ.
    pub fn score(self, stem: &str, prediction: ArrayView2<u8>, mask: &Mask) -> Result<ImageScores> {
        let (mask, stem) = (mask.pixels(), stem.to_owned());
        let map = self.prepare(prediction, mask.dim());
        match measure(map.view(), mask) {
            Ok(measures) => {
                let is_flat = map.iter().all(|level| Some(level) == map.first());
                Ok(ImageScores { stem, measures, resized: prediction.dim() != mask.dim(), is_flat })
            }
            Err(cause) => Err(Error::Score { stem, cause }),
        }
    }

    /// Scores the prediction of every mask of `set`, paired by stem, in parallel.
    ///
    /// A missing or unreadable file is an error: there is never a score over the rest.
    pub fn score_folder(self, predictions: impl AsRef<Path>, set: &TestSet) -> Result<Evaluation> {
        self.score_files(&set.pair(predictions)?)
    }

    pub(crate) fn score_files(self, files: &[PredictionFile]) -> Result<Evaluation> {
        let score = |file: &PredictionFile| {
            let (prediction, mask) =
                rayon::join(|| open_map(&file.prediction), || file.mask.open());
            self.score(&file.stem, prediction?.view(), &mask?)
        };
        // Pictures differ a hundredfold in size, so each is a task of its own.
        let evaluation = Evaluation::new(
            files.par_iter().with_max_len(1).map(score).collect::<Result<_>>()?,
            self,
        )?;
        files[0].mask.object.ensure_found(files.len() - evaluation.empty_masks)?;
        Ok(evaluation)
    }
}

/// Scores soft predictions against a folder of masks or a data set, as [`Protocol::score_folder`] does.
pub fn score_folders(predictions: impl AsRef<Path>, masks: impl AsRef<Path>) -> Result<Evaluation> {
    Protocol::SOFT.score_folder(predictions, &TestSet::open(masks)?)
}
