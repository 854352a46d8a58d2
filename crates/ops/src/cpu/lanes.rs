//! Arithmetic in a form that the compiler turns into SIMD. All of it is inlined into functions
//! marked `#[multiversion]`, which are compiled once for each instruction set.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

use multiversion::multiversion;

pub const LANES: usize = 16;

/// The instruction set that this machine's kernels run with.
#[multiversion(targets = "simd")]
pub fn instruction_set() -> String {
    let target = multiversion::target::selected_target!();
    ["avx512f", "avx2", "sse4.2", "neon"]
        .into_iter()
        .find(|set| target.supports_feature_str(set))
        .unwrap_or("none")
        .into()
}

/// Neighbouring channels: one cache line, and one to four registers.
#[derive(Clone, Copy)]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);

    /// The start of `data`, padded with zeros.
    #[inline(always)]
    pub fn load(data: &[f32]) -> Self {
        match data.first_chunk() {
            Some(whole) => Self(*whole),
            None => Self::load_rest(data),
        }
    }

    #[cold]
    fn load_rest(data: &[f32]) -> Self {
        let mut lanes = Self::ZERO;
        lanes.0[..data.len()].copy_from_slice(data);
        lanes
    }

    /// Writes as many lanes as `data` has room for.
    #[inline(always)]
    pub fn store(self, data: &mut [f32]) {
        match data.first_chunk_mut() {
            Some(whole) => *whole = self.0,
            None => self.store_rest(data),
        }
    }

    #[cold]
    fn store_rest(self, data: &mut [f32]) {
        data.copy_from_slice(&self.0[..data.len()]);
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        let half: [f32; 8] = from_fn(|i| self.0[i] + self.0[i + 8]);
        let quarter: [f32; 4] = from_fn(|i| half[i] + half[i + 4]);
        (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])
    }

    #[inline(always)]
    fn zip(mut self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }
}

impl Add for Lanes {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, f32::add)
    }
}

impl Sub for Lanes {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, f32::sub)
    }
}

impl Mul<f32> for Lanes {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        self.zip(Self([factor; LANES]), f32::mul)
    }
}

/// `Σ term(x, y)`, in independent lanes: a single running sum would forbid SIMD.
#[inline(always)]
pub fn sum_pairs(xs: &[f32], ys: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((xs, xs_rest), (ys, ys_rest)) = (xs.as_chunks(), ys.as_chunks());
    let mut sums = Lanes::ZERO;
    for (x, y) in xs.iter().zip(ys) {
        sums = sums + Lanes(*x).zip(Lanes(*y), &term);
    }
    xs_rest.iter().zip(ys_rest).fold(sums.sum(), |sum, (&x, &y)| sum + term(x, y))
}

#[inline(always)]
pub fn sum(xs: &[f32]) -> f32 {
    sum_pairs(xs, xs, |x, _| x)
}

#[inline(always)]
pub fn dot(xs: &[f32], ys: &[f32]) -> f32 {
    sum_pairs(xs, ys, f32::mul)
}

#[inline(always)]
pub fn max(xs: &[f32], floor: f32) -> f32 {
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let (chunks, rest) = xs.as_chunks();
    let mut largest = Lanes([floor; LANES]);
    for chunk in chunks {
        largest = largest.zip(Lanes(*chunk), larger);
    }
    largest.0.iter().chain(rest).copied().fold(floor, larger)
}

/// `out += factor * xs`.
#[inline(always)]
pub fn add_scaled(out: &mut [f32], factor: f32, xs: &[f32]) {
    let ((out, out_rest), (xs, xs_rest)) = (out.as_chunks_mut(), xs.as_chunks());
    for (out, x) in out.iter_mut().zip(xs) {
        *out = (Lanes(*out) + Lanes(*x) * factor).0;
    }
    for (out, x) in out_rest.iter_mut().zip(xs_rest) {
        *out += factor * x;
    }
}

/// `e^x` for `x` up to 88, within 3e-7 of its size, without a branch.
///
/// Below -60 it stays at e^-60, which keeps slow subnormal numbers out of later products.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves that number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    let x = if x < -60.0 { -60.0 } else { x };
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let rest = x - twos * LN_2[0] - twos * LN_2[1];
    let mut series = 1.0 / 720.0;
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series * rest + coefficient;
    }
    series * f32::from_bits((shifted.to_bits() << 23).wrapping_add(1f32.to_bits()))
}
