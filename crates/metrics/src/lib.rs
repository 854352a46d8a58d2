//! The four scores of camouflaged object detection: S-measure, mean E-measure, weighted
//! F-measure and mean absolute error, as PySODMetrics 1.6.2 computes them.
//!
//! ```
//! use ndarray::array;
//! use padcod_metrics::{Accumulator, score};
//!
//! let mask = array![[0, 0], [255, 255]];
//! let prediction = array![[0, 51], [255, 255]];
//!
//! let mut set = Accumulator::default();
//! set.add(&score(prediction.view(), mask.view())?);
//! assert_eq!(set.summary().unwrap().scores.mae, 0.05);
//! # Ok::<(), padcod_metrics::Error>(())
//! ```

mod accumulator;
mod e_measure;
mod histogram;
mod nearest;
mod s_measure;
mod stretch;
mod weighted_f;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

pub use accumulator::{Accumulator, Summary};

use histogram::Quadrants;
use stretch::Stretch;

/// The reference's guard against division by zero, 2^-52.
const EPS: f64 = f64::EPSILON;

/// The scores of one image, or their means over a set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Structure measure with α = 0.5. Higher is better.
    pub s_measure: f64,
    /// Enhanced-alignment measure, averaged over 256 thresholds. Higher is better.
    pub e_mean: f64,
    /// Weighted F-measure with β² = 1. Higher is better.
    pub weighted_f: f64,
    /// Mean absolute error. Lower is better.
    pub mae: f64,
}

/// Why a prediction cannot be scored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The two arrays differ in shape.
    #[error(
        "the prediction is {}x{} but the mask is {}x{}; resize the prediction to the mask",
        .prediction.1, .prediction.0, .mask.1, .mask.0
    )]
    SizeMismatch {
        /// The prediction's (height, width).
        prediction: (usize, usize),
        /// The mask's (height, width).
        mask: (usize, usize),
    },
    /// An array has no rows or no columns.
    #[error("the prediction and the mask need at least one pixel each")]
    NoPixels,
}

/// Whether a mask's byte marks the object: 128 is still background.
#[inline]
pub fn is_object(mask_byte: u8) -> bool {
    mask_byte > 128
}

/// Scores an `(H, W)` prediction against its `(H, W)` mask.
///
/// The prediction is first stretched to span 0 to 1, unless it is constant. The mask is read by
/// [`is_object`].
pub fn score(prediction: ArrayView2<u8>, mask: ArrayView2<u8>) -> Result<Scores, Error> {
    if prediction.is_empty() || mask.is_empty() {
        return Err(Error::NoPixels);
    }
    if prediction.dim() != mask.dim() {
        return Err(Error::SizeMismatch { prediction: prediction.dim(), mask: mask.dim() });
    }
    let (prediction, mask) = (prediction.as_standard_layout(), mask.as_standard_layout());
    let maps = Maps {
        prediction: prediction.as_slice().expect("standard layout"),
        mask: mask.as_slice().expect("standard layout"),
        width: mask.ncols(),
        height: mask.nrows(),
    };

    let quadrants = Quadrants::around_centroid(&maps);
    let whole = quadrants.merged();
    let stretch = Stretch::of(&whole);
    Ok(Scores {
        s_measure: s_measure::s_measure(&quadrants, &whole, stretch),
        e_mean: e_measure::mean_e_measure(&whole, stretch),
        weighted_f: weighted_f::weighted_f(&maps, &whole, stretch),
        mae: stretch.mean_absolute_error(&whole),
    })
}

/// A prediction and its mask, row after row.
struct Maps<'a> {
    prediction: &'a [u8],
    mask: &'a [u8],
    width: usize,
    height: usize,
}

impl Maps<'_> {
    /// Each row of the prediction with that of the mask.
    fn rows(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let predictions = self.prediction.chunks_exact(self.width);
        predictions.zip(self.mask.chunks_exact(self.width))
    }
}
