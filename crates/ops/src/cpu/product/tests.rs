use candle_core::Device;
use half::bf16;
use ndarray::{Array2, ShapeBuilder, s};

use super::*;
use crate::{Engine, noise_key};

/// Rows, depth and columns: below, at and past each size of a word, a strip, a band and a block.
const SHAPES: [[usize; 3]; 6] =
    [[1, 1, 1], [5, 3, 7], [6, 64, 64], [13, 259, 112], [53, 1031, 37], [8, 18, 650]];

fn matrix(rows: usize, cols: usize, by_columns: bool) -> Array2<f32> {
    Array2::from_shape_fn((rows, cols).set_f(by_columns), |(row, col)| {
        noise_key(rows as u64, row as u64, col as u64) as i32 as f32 / i32::MAX as f32 + 0.25
    })
}

/// This CPU's multipliers, and a portable one that takes as many panels at once as AVX-512 does.
fn multipliers(format: Format) -> Vec<Multiplier> {
    Multiplier::all(format).chain([Multiplier::portable::<4>(format)]).collect()
}

fn product(multiplier: Multiplier, left: &Array2<f32>, right: &Array2<f32>) -> Array2<f32> {
    let mut out = Array2::from_elem((left.nrows(), right.ncols()), f32::NAN);
    Arithmetic::Rounded(multiplier).product(left.view(), right.view(), out.view_mut(), false);
    out
}

/// The largest difference, as a share of a typical sum of this depth.
fn distance(found: &Array2<f32>, expected: &Array2<f64>, depth: usize) -> f64 {
    let errors = (found.mapv(f64::from) - expected).abs();
    assert!(errors.iter().all(|error| error.is_finite()));
    errors.fold(0.0, |a: f64, &b| a.max(b)) / (depth as f64).sqrt()
}

fn each_case(check: impl Fn(Array2<f32>, Array2<f32>)) {
    for [rows, depth, cols] in SHAPES {
        for order in 0..4 {
            check(matrix(rows, depth, order & 1 == 1), matrix(depth, cols, order & 2 == 2));
        }
    }
}

#[test]
fn bf16_is_the_exact_product_of_rounded_operands() {
    each_case(|left, right| {
        let rounded = |xs: &Array2<f32>| xs.mapv(|x| bf16::from_f32(x).to_f64());
        let expected = rounded(&left).dot(&rounded(&right));
        for multiplier in multipliers(Format::Bf16) {
            let distance = distance(&product(multiplier, &left, &right), &expected, left.ncols());
            assert!(distance < 1e-5, "{} on {:?}: {distance}", multiplier.name, left.dim());
        }
    });
}

#[test]
fn int8_is_within_its_steps_and_the_same_on_every_multiplier() {
    each_case(|left, right| {
        let expected = left.mapv(f64::from).dot(&right.mapv(f64::from));
        let portable = product(Multiplier::portable::<1>(Format::Int8), &left, &right);
        // A weight's step is 1.25 / 63 and a left number's 2 / 255, and both are about 0.63 in size.
        // So a typical error is 0.0039, and this is five of those.
        assert!(distance(&portable, &expected, left.ncols()) < 0.02, "{:?}", left.dim());
        for multiplier in multipliers(Format::Int8) {
            assert_eq!(product(multiplier, &left, &right), portable, "{}", multiplier.name);
        }
    });
}

#[test]
fn an_outlier_far_below_its_row_does_not_magnify_the_weights_rounding() {
    let (mut left, right) = (matrix(6, 256, false), matrix(256, 64, false));
    left.column_mut(9).fill(-20.0);
    let expected = left.mapv(f64::from).dot(&right.mapv(f64::from));
    // Its row's step gives errors of 0.015, and it with its weight 0.007. The floor would give 0.11.
    let found = product(Multiplier::fastest(Format::Int8), &left, &right);
    assert!(distance(&found, &expected, 256) < 0.085);
}

#[test]
fn int8_does_not_saturate_at_the_ends_of_its_range() {
    let left = Array2::from_shape_fn((1, 256), |(_, col)| f32::from(col > 0));
    for (multiplier, sign) in
        multipliers(Format::Int8).into_iter().flat_map(|k| [(k, 1.0), (k, -1.0)])
    {
        let sum = product(multiplier, &left, &Array2::from_elem((256, 1), sign))[[0, 0]];
        assert!((sum - 255.0 * sign).abs() < 1e-3, "{}: {sum}", multiplier.name);
    }
}

#[test]
fn packed_columns_add_what_plain_ones_give() {
    let engine = Engine::new(&Device::Cpu, DType::F32).unwrap();
    each_case(|left, right| {
        for multiplier in [Format::Bf16, Format::Int8].map(Multiplier::fastest) {
            let (packed, first) = (
                Packed::make(&engine, multiplier.format, right.view()).unwrap(),
                right.ncols() / 32 * 16,
            );
            let mut out = Array2::ones((left.nrows(), right.ncols()));
            let columns = Right::Packed(Packed::new(&packed, first));
            multiplier.product(left.view(), columns, out.slice_mut(s![.., first..]), true);
            let mut expected = product(multiplier, &left, &right).mapv(f64::from) + 1.0;
            expected.slice_mut(s![.., ..first]).fill(1.0);
            assert!(distance(&out, &expected, left.ncols()) < 1e-6, "{:?}", left.dim());
        }
    });
}

#[test]
fn a_nan_reaches_its_row_and_its_column_and_no_other() {
    let (mut left, mut right) = (matrix(7, 9, false), matrix(9, 20, false));
    (left[[2, 8]], right[[3, 17]]) = (f32::NAN, f32::from_bits(0x7fff_ffff));
    for multiplier in [Format::Bf16, Format::Int8].into_iter().flat_map(multipliers) {
        for ((row, col), sum) in product(multiplier, &left, &right).indexed_iter() {
            assert_eq!(sum.is_nan(), row == 2 || col == 17, "{}", multiplier.name);
        }
    }
}
