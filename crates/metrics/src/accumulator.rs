//! Means over a set, one image at a time.

use serde::{Deserialize, Serialize};

use crate::Scores;

/// The mean scores of a set, in which every image weighs the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The means.
    #[serde(flatten)]
    pub scores: Scores,
    /// How many images they cover.
    pub images: usize,
}

/// Averages the scores of any number of images in constant memory.
#[derive(Clone, Debug, Default)]
pub struct Accumulator {
    sums: Scores,
    images: usize,
}

impl Accumulator {
    /// Counts one more image.
    pub fn add(&mut self, scores: &Scores) {
        self.sums.s_measure += scores.s_measure;
        self.sums.e_mean += scores.e_mean;
        self.sums.weighted_f += scores.weighted_f;
        self.sums.mae += scores.mae;
        self.images += 1;
    }

    /// The means so far; `None` before the first image.
    pub fn summary(&self) -> Option<Summary> {
        let count = self.images as f64;
        (self.images > 0).then(|| Summary {
            scores: Scores {
                s_measure: self.sums.s_measure / count,
                e_mean: self.sums.e_mean / count,
                weighted_f: self.sums.weighted_f / count,
                mae: self.sums.mae / count,
            },
            images: self.images,
        })
    }
}
