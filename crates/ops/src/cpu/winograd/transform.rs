//! The five changes of basis of F(4x4, 3x3), at the points 0, ±`NEAR`, ±`FAR` and infinity.
//!
//! In Lavin and Gray's notation the output is `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A`. Each is written once
//! for a line, and applied down the columns of a tile and then along its rows.

use multiversion::multiversion;

use crate::cpu::lanes::{LANES, Lanes};

/// These round several times less than the usual 1 and 2, and are exact in binary.
const NEAR: f32 = 0.625;
const FAR: f32 = 1.5;
const NEAR_2: f32 = NEAR * NEAR;
const FAR_2: f32 = FAR * FAR;

/// Lagrange's factors for the points 0, ±`NEAR` and ±`FAR`.
const AT_ZERO: f32 = 1.0 / (NEAR_2 * FAR_2);
const AT_NEAR: f32 = 0.5 / (NEAR_2 * (NEAR_2 - FAR_2));
const AT_FAR: f32 = 0.5 / (FAR_2 * (FAR_2 - NEAR_2));

/// A polynomial's values at the six points, from its even and odd parts at `NEAR` and `FAR`.
#[inline(always)]
fn at_points(zero: Lanes, near: [Lanes; 2], far: [Lanes; 2], infinity: Lanes) -> [Lanes; 6] {
    [zero, near[0] + near[1], near[0] - near[1], far[0] + far[1], far[0] - far[1], infinity]
}

/// A linear map from `FROM` values to `TO`.
pub trait Line<const FROM: usize, const TO: usize> {
    fn apply(line: [Lanes; FROM]) -> [Lanes; TO];
}

/// `Bᵀ`.
pub struct Input;
/// `G`.
pub struct Filter;
/// `Aᵀ`.
pub struct Output;
/// `A`, which takes the output's gradient to the product's.
pub struct OutputGradient;
/// `Gᵀ`, which takes the transformed filter's gradient to the filter's.
pub struct FilterGradient;

impl Line<6, 6> for Input {
    #[inline(always)]
    fn apply([a, b, c, d, e, f]: [Lanes; 6]) -> [Lanes; 6] {
        let near = [e - c * FAR_2, (d - b * FAR_2) * NEAR];
        let far = [e - c * NEAR_2, (d - b * NEAR_2) * FAR];
        let zero = a * (NEAR_2 * FAR_2) - c * (NEAR_2 + FAR_2) + e;
        at_points(zero, near, far, b * (NEAR_2 * FAR_2) - d * (NEAR_2 + FAR_2) + f)
    }
}

impl Line<3, 6> for Filter {
    #[inline(always)]
    fn apply([a, b, c]: [Lanes; 3]) -> [Lanes; 6] {
        let near = [(a + c * NEAR_2) * AT_NEAR, b * (NEAR * AT_NEAR)];
        at_points(a * AT_ZERO, near, [(a + c * FAR_2) * AT_FAR, b * (FAR * AT_FAR)], c)
    }
}

impl Line<6, 4> for Output {
    #[inline(always)]
    fn apply([a, b, c, d, e, f]: [Lanes; 6]) -> [Lanes; 4] {
        let (near, far) = ([b + c, (b - c) * NEAR], [d + e, (d - e) * FAR]);
        let (third, fourth) =
            (near[0] * NEAR_2 + far[0] * FAR_2, near[1] * NEAR_2 + far[1] * FAR_2);
        [a + near[0] + far[0], near[1] + far[1], third, fourth + f]
    }
}

impl Line<4, 6> for OutputGradient {
    #[inline(always)]
    fn apply([a, b, c, d]: [Lanes; 4]) -> [Lanes; 6] {
        let near = [a + c * NEAR_2, (b + d * NEAR_2) * NEAR];
        at_points(a, near, [a + c * FAR_2, (b + d * FAR_2) * FAR], d)
    }
}

impl Line<6, 3> for FilterGradient {
    #[inline(always)]
    fn apply([a, b, c, d, e, f]: [Lanes; 6]) -> [Lanes; 3] {
        let (near, far) = ((b + c) * AT_NEAR, (d + e) * AT_FAR);
        let middle = (b - c) * (NEAR * AT_NEAR) + (d - e) * (FAR * AT_FAR);
        [a * AT_ZERO + near + far, middle, near * NEAR_2 + far * FAR_2 + f]
    }
}

/// Transforms one tile, whose cells are given row by row, each as its `width` channels.
/// An empty source cell reads as zeros, and an empty destination is skipped.
#[multiversion(targets = "simd")]
pub fn transform<const FROM: usize, const TO: usize, L: Line<FROM, TO>>(
    from: &[[&[f32]; FROM]; FROM],
    to: &mut [[&mut [f32]; TO]; TO],
    width: usize,
) {
    for channel in (0..width).step_by(LANES) {
        let mut half = [[Lanes::ZERO; FROM]; TO];
        for col in 0..FROM {
            let mut line = [Lanes::ZERO; FROM];
            for row in 0..FROM {
                if let Some(cell) = from[row][col].get(channel..width) {
                    line[row] = Lanes::load(cell);
                }
            }
            let line = L::apply(line);
            for row in 0..TO {
                half[row][col] = line[row];
            }
        }
        for row in 0..TO {
            let line = L::apply(half[row]);
            for col in 0..TO {
                if let Some(cell) = to[row][col].get_mut(channel..width) {
                    line[col].store(cell);
                }
            }
        }
    }
}
