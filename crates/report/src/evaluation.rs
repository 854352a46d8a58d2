//! Scoring one prediction, and a set of them.

use std::path::Path;

use ndarray::ArrayView2;
use padcod_data::{Mask, PredictionFile, open_map, pair_predictions};
use padcod_metrics::{Accumulator, Scores, Summary, is_object};
use rayon::prelude::*;
use serde::Serialize;

use crate::interpolate::interpolate;
use crate::{Error, Result};

/// The outcome for one image.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageScores {
    /// The image's name.
    pub stem: String,
    /// Its scores.
    pub scores: Scores,
    /// Whether the mask has no object, which makes weighted F 0 for any prediction.
    pub empty_mask: bool,
    /// Whether the prediction was resized to the mask.
    pub resized: bool,
}

/// The outcome for a set. It serialises as one flat object, without the single images.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// The mean scores and the number of images.
    #[serde(flatten)]
    pub summary: Summary,
    /// How many masks have no object.
    pub empty_masks: usize,
    /// How many predictions were resized to their mask.
    pub resized_predictions: usize,
    /// Each image's outcome.
    #[serde(skip)]
    pub per_image: Vec<ImageScores>,
}

impl Evaluation {
    /// Sums up the outcomes of at least one image.
    pub fn new(per_image: Vec<ImageScores>) -> Result<Self> {
        let mut accumulator = Accumulator::default();
        for image in &per_image {
            accumulator.add(&image.scores);
        }
        Ok(Self {
            summary: accumulator.summary().ok_or(Error::NoImages)?,
            empty_masks: per_image.iter().filter(|image| image.empty_mask).count(),
            resized_predictions: per_image.iter().filter(|image| image.resized).count(),
            per_image,
        })
    }
}

/// Scores an `(H, W)` prediction against its mask, first resizing it if their sizes differ.
pub fn score_prediction(
    stem: &str,
    prediction: ArrayView2<u8>,
    mask: &Mask,
) -> Result<ImageScores> {
    let mask = mask.pixels();
    let resized = prediction.dim() != mask.dim();
    let scores = if resized && !prediction.is_empty() {
        padcod_metrics::score(interpolate(prediction, mask.dim()).view(), mask)
    } else {
        padcod_metrics::score(prediction, mask)
    };
    Ok(ImageScores {
        stem: stem.to_owned(),
        scores: scores.map_err(|cause| Error::Score { stem: stem.to_owned(), cause })?,
        empty_mask: !is_object(mask.fold(0, |top, &byte| top.max(byte))),
        resized,
    })
}

/// Scores the prediction of every mask in `masks`, paired by stem, in parallel.
///
/// A missing or unreadable file is an error: there is never a score over the rest.
pub fn score_folders(predictions: impl AsRef<Path>, masks: impl AsRef<Path>) -> Result<Evaluation> {
    let score_file = |file: &PredictionFile| {
        score_prediction(&file.stem, open_map(&file.prediction)?.view(), &Mask::open(&file.mask)?)
    };
    let files = pair_predictions(predictions, masks)?;
    // Pictures differ a hundredfold in size, so each is a task of its own.
    Evaluation::new(files.par_iter().with_max_len(1).map(score_file).collect::<Result<_>>()?)
}
