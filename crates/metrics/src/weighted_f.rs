//! The weighted F-measure (Margolin, Zelnik-Manor and Tal, CVPR 2014): a miss is partly forgiven
//! where its neighbours are right, and a false alarm weighs more the farther it is from the object.
//!
//! Errors are kept in the integer levels of [`Stretch`] until the end.

use std::sync::LazyLock;

use crate::histogram::Histogram;
use crate::nearest::NearestObject;
use crate::stretch::Stretch;
use crate::{EPS, Maps, is_object};

const BLUR_RADIUS: usize = 3;
const BLUR_TAPS: usize = 2 * BLUR_RADIUS + 1;
const BLUR_SIGMA: f64 = 5.0;

/// From this distance on, `2 - 0.5^(distance / 5)` rounds to 2.
const FAR: usize = 270;

/// A false alarm's weight by its squared distance. Distance 0 is the object, which has none.
static ALARM_WEIGHTS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let weights = (1..=FAR * FAR).map(|squared| 2.0 - (-(squared as f64).sqrt() / 5.0).exp2());
    std::iter::once(0.0).chain(weights).collect()
});

pub(crate) fn weighted_f(maps: &Maps, histogram: &Histogram, stretch: Stretch) -> f64 {
    let object = histogram.object_pixels() as f64;
    if object == 0.0 {
        return 0.0;
    }
    let errors: Vec<u8> = (maps.prediction.iter().zip(maps.mask))
        .map(|(&prediction, &mask)| stretch.error(prediction, mask))
        .collect();
    let (spread, alarms) = spread_and_weigh_alarms(maps, &errors);

    let false_positives = alarms / stretch.range();
    let true_positives = object - forgiven_misses(maps, &errors, &spread) / stretch.range();
    let recall = true_positives / object;
    let precision = true_positives / (true_positives + false_positives + EPS);
    2.0 * precision * recall / (precision + recall + EPS)
}

/// Both uses of the nearest object pixel: a map that gives every pixel that one's error, and the
/// sum of the background's errors weighted by their distance to it.
fn spread_and_weigh_alarms(maps: &Maps, errors: &[u8]) -> (Vec<u8>, f64) {
    let weights = &ALARM_WEIGHTS[..=FAR * FAR];
    let mut nearest = NearestObject::new(maps);
    let mut spread = vec![0; errors.len()];
    let mut alarms = 0.0;
    for (y, spread_row) in spread.chunks_exact_mut(maps.width).enumerate() {
        let error_row = &errors[y * maps.width..][..maps.width];
        for (columns, (row, column)) in nearest.runs(y) {
            let nearest_error = errors[row * maps.width + column];
            for x in columns {
                spread_row[x] = nearest_error;
                if error_row[x] > 0 {
                    let squared = x.abs_diff(column).pow(2) + y.abs_diff(row).pow(2);
                    alarms += f64::from(error_row[x]) * weights[squared.min(FAR * FAR)];
                }
            }
        }
    }
    (spread, alarms)
}

/// The sum over the object of each error or the blurred `spread`, whichever is less. The blur
/// sees zeros outside the image.
fn forgiven_misses(maps: &Maps, errors: &[u8], spread: &[u8]) -> f64 {
    let kernel = gaussian();
    let mut blurred_down = Vec::new();
    let mut misses = 0.0;
    for (y, (_, mask)) in maps.rows().enumerate() {
        if !mask.iter().fold(false, |any, &byte| any | is_object(byte)) {
            continue;
        }
        blurred_down.clear();
        blurred_down.resize(maps.width + 2 * BLUR_RADIUS, 0.0);
        for source in y.saturating_sub(BLUR_RADIUS)..maps.height.min(y + BLUR_RADIUS + 1) {
            let weight = kernel[source + BLUR_RADIUS - y];
            let row = &spread[source * maps.width..][..maps.width];
            for (sum, &error) in blurred_down[BLUR_RADIUS..].iter_mut().zip(row) {
                *sum += weight * f64::from(error);
            }
        }
        let pixels = mask.iter().zip(&errors[y * maps.width..]);
        for ((&mask, &error), window) in pixels.zip(blurred_down.windows(BLUR_TAPS)) {
            if is_object(mask) && error > 0 {
                let blurred: f64 = window.iter().zip(kernel).map(|(sum, k)| sum * k).sum();
                misses += blurred.min(f64::from(error));
            }
        }
    }
    misses
}

/// One axis of the separable blur; the taps sum to 1.
fn gaussian() -> [f64; BLUR_TAPS] {
    let taps: [f64; BLUR_TAPS] = std::array::from_fn(|tap| {
        (-0.5 * (tap.abs_diff(BLUR_RADIUS) as f64 / BLUR_SIGMA).powi(2)).exp()
    });
    let total: f64 = taps.iter().sum();
    taps.map(|tap| tap / total)
}
