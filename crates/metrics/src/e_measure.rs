//! The enhanced-alignment measure (Fan et al., IJCAI 2018), over a sweep of 256 thresholds.

use crate::EPS;
use crate::histogram::Histogram;
use crate::stretch::Stretch;

pub(crate) fn mean_e_measure(histogram: &Histogram, stretch: Stretch) -> f64 {
    let mut per_step = [(0, 0); 256];
    for byte in 0..=u8::MAX {
        let (object, background) = &mut per_step[usize::from(stretch.threshold_step(byte))];
        *object += histogram.object[usize::from(byte)];
        *background += histogram.background[usize::from(byte)];
    }

    // Lowering the threshold from 255 turns one more step's pixels positive each time.
    let mut confusion = Confusion {
        true_positives: 0,
        false_positives: 0,
        object: histogram.object_pixels(),
        pixels: histogram.pixels(),
    };
    let curve = per_step.iter().rev().map(|(object, background)| {
        confusion.true_positives += object;
        confusion.false_positives += background;
        confusion.e_measure()
    });
    curve.sum::<f64>() / 256.0
}

/// A binary map against the mask.
struct Confusion {
    true_positives: u64,
    false_positives: u64,
    object: u64,
    pixels: u64,
}

impl Confusion {
    fn e_measure(&self) -> f64 {
        self.alignment_sum() / (self.pixels as f64 - 1.0 + EPS)
    }

    /// The sum of `(1 + 2dg / (d² + g²))² / 4`, with `d` and `g` the two maps less their means.
    fn alignment_sum(&self) -> f64 {
        let positives = self.true_positives + self.false_positives;
        if self.object == 0 {
            return (self.pixels - positives) as f64;
        }
        if self.object == self.pixels {
            return positives as f64;
        }
        let false_negatives = self.object - self.true_positives;
        let true_negatives = self.pixels - positives - false_negatives;
        let share = |count: u64| count as f64 / self.pixels as f64;
        let kinds = [
            (self.true_positives, 1.0, 1.0),
            (self.false_positives, 1.0, 0.0),
            (false_negatives, 0.0, 1.0),
            (true_negatives, 0.0, 0.0),
        ];
        let sums = kinds.map(|(count, predicted, truth)| {
            let (d, g) = (predicted - share(positives), truth - share(self.object));
            count as f64 * (1.0 + 2.0 * d * g / (d * d + g * g + EPS)).powi(2) / 4.0
        });
        sums.iter().sum()
    }
}
