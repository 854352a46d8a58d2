//! The resize that published scores assume: OpenCV's `INTER_LINEAR` on bytes.
//!
//! It has no antialiasing and rounds in fixed point. A score can hinge on a single grey level, so
//! the arithmetic here is the same step for step.

use ndarray::{Array2, ArrayView2};

/// The fixed-point weight that stands for 1.
const ONE: f32 = 2048.0;

/// Stretches a map with at least one pixel to `(height, width)`.
pub(crate) fn interpolate(map: ArrayView2<u8>, (height, width): (usize, usize)) -> Array2<u8> {
    let (rows, columns) = (taps(map.nrows(), height), taps(map.ncols(), width));
    let widened = Array2::from_shape_fn((map.nrows(), width), |(y, x)| {
        let [left, right] = columns[x].map(|(column, weight)| i32::from(map[[y, column]]) * weight);
        (left + right) >> 4
    });
    Array2::from_shape_fn((height, width), |(y, x)| {
        let [above, below] = rows[y].map(|(row, weight)| (widened[[row, x]] * weight) >> 16);
        ((above + below + 2) >> 2) as u8
    })
}

/// For each of `to` positions, its two neighbours among `from` as (index, weight).
fn taps(from: usize, to: usize) -> Vec<[(usize, i32); 2]> {
    let scale = 1.0 / (to as f64 / from as f64);
    let neighbours = |index: usize| {
        let centre = ((index as f64 + 0.5) * scale - 0.5) as f32;
        let (before, fraction) = (centre.floor(), centre - centre.floor());
        [(before, 1.0 - fraction), (before + 1.0, fraction)].map(|(source, weight)| {
            ((source as usize).min(from - 1), (weight * ONE).round_ties_even() as i32)
        })
    };
    (0..to).map(neighbours).collect()
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    /// The expected bytes are those of `cv2.resize`.
    #[test]
    fn equals_opencv_when_enlarging_and_shrinking() {
        let map = array![[0, 255, 31, 7, 90], [200, 13, 77, 254, 1], [5, 129, 64, 33, 180]];
        assert_eq!(
            interpolate(map.view(), (4, 7)),
            array![
                [0, 145, 191, 31, 14, 43, 90],
                [125, 113, 91, 60, 132, 107, 34],
                [127, 86, 61, 72, 143, 127, 68],
                [5, 76, 110, 64, 42, 96, 180]
            ]
        );
        assert_eq!(interpolate(map.view(), (2, 2)), array![[158, 68], [88, 100]]);
    }
}
