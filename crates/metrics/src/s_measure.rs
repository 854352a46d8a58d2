//! The structure measure (Fan et al., ICCV 2017): half object similarity, half region similarity.
//!
//! Variances come from integer sums, so the tests for zero below never depend on rounding.

use crate::EPS;
use crate::histogram::{Counts, Histogram, Quadrants};
use crate::stretch::Stretch;

pub(crate) fn s_measure(quadrants: &Quadrants, whole: &Histogram, stretch: Stretch) -> f64 {
    let range = stretch.range();
    let object = Moments::of(&whole.object, |byte| stretch.level(byte));
    let background = Moments::of(&whole.background, |byte| stretch.complement(byte));
    if object.count == 0 {
        return background.mean(range);
    }
    if background.count == 0 {
        return object.mean(range);
    }

    let pixels = whole.pixels() as f64;
    let by_object: f64 = [object, background]
        .iter()
        .map(|side| side.count as f64 / pixels * object_similarity(side, range))
        .sum();
    let by_region: f64 = (quadrants.0.iter())
        .filter(|block| block.pixels() > 0)
        .map(|block| block.pixels() as f64 / pixels * block_similarity(block, stretch))
        .sum();
    (0.5 * by_object + 0.5 * by_region).max(0.0)
}

/// `2m / (m² + 1 + s)` for values with mean `m` and sample deviation `s`.
fn object_similarity(values: &Moments, range: f64) -> f64 {
    let mean = values.mean(range);
    2.0 * mean / (mean * mean + 1.0 + values.variance(range).sqrt() + EPS)
}

/// SSIM without its stabilising constants, between the prediction `x` and the mask `y`.
fn block_similarity(block: &Histogram, stretch: Stretch) -> f64 {
    let range = stretch.range();
    let on_object = Moments::of(&block.object, |byte| stretch.level(byte));
    let x = on_object.plus(Moments::of(&block.background, |byte| stretch.level(byte)));
    let y = Moments { count: x.count, sum: on_object.count, sum_of_squares: on_object.count };
    let covariance = x.covariance(&y, on_object.sum) / range;

    let (mean_x, mean_y) = (x.mean(range), y.mean(1.0));
    let agreement = 4.0 * mean_x * mean_y * covariance;
    let spread = (mean_x * mean_x + mean_y * mean_y) * (x.variance(range) + y.variance(1.0));
    if spread == 0.0 { 1.0 } else { agreement / (spread + EPS) }
}

/// Exact sums over a list of levels. `range` is the level that stands for 1.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: i128,
    sum: i128,
    sum_of_squares: i128,
}

impl Moments {
    fn of(counts: &Counts, level: impl Fn(u8) -> u8) -> Self {
        let per_byte = (0..=u8::MAX).zip(counts).map(|(byte, &count)| {
            let (level, count) = (i128::from(level(byte)), i128::from(count));
            Self { count, sum: count * level, sum_of_squares: count * level * level }
        });
        per_byte.fold(Self::default(), Self::plus)
    }

    fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            sum_of_squares: self.sum_of_squares + other.sum_of_squares,
        }
    }

    fn mean(&self, range: f64) -> f64 {
        self.sum as f64 / (self.count as f64 * range)
    }

    fn variance(&self, range: f64) -> f64 {
        self.covariance(self, self.sum_of_squares) / (range * range)
    }

    /// The sample covariance with a list of the same length; 0 for a single pair.
    fn covariance(&self, other: &Self, sum_of_products: i128) -> f64 {
        let count = self.count as f64;
        (self.count * sum_of_products - self.sum * other.sum) as f64 / count / (count - 1.0 + EPS)
    }
}
