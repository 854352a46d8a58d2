//! Matrices whose rows are dense, and the transposition that makes them so.

use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::lanes::LANES;
use super::memory::{shaped, shaped_mut};

/// A matrix whose rows are cheap to reach as slices.
#[derive(Clone, Copy)]
pub struct Rows<'a>(ArrayView2<'a, f32>);

impl<'a> Rows<'a> {
    /// `view`, if its rows are dense.
    pub fn of(view: ArrayView2<'a, f32>) -> Option<Self> {
        (view.strides()[1] == 1 || view.ncols() <= 1 || view.is_empty()).then_some(Self(view))
    }

    /// `view` itself, or a copy in `room`.
    pub fn or_copy<'b: 'a>(view: ArrayView2<'b, f32>, room: &'a mut Vec<f32>) -> Self {
        Self::of(view.reborrow()).unwrap_or_else(move || {
            // An odd number of cache lines, or the rows would share few of the cache's sets.
            let shape = (view.nrows(), view.ncols().next_multiple_of(LANES) | LANES);
            room.resize(room.len().max(shape.0 * shape.1 + LANES), 0.0);
            let start = room.as_ptr().align_offset(4 * LANES).min(LANES);
            let (room, used) = (&mut room[start..][..shape.0 * shape.1], s![.., ..view.ncols()]);
            assign(shaped_mut(room, shape).slice_move(used), view);
            Self(shaped(room, shape).slice_move(used))
        })
    }

    pub fn len(self) -> usize {
        self.0.nrows()
    }

    #[inline(always)]
    pub fn row(self, index: usize) -> &'a [f32] {
        assert!(index < self.len());
        let start = self.0.as_ptr().wrapping_offset(index as isize * self.0.strides()[0]);
        // SAFETY: the row exists and is dense.
        unsafe { std::slice::from_raw_parts(start, self.0.ncols()) }
    }
}

/// `out = source`, and fast where `out` has dense rows and `source` dense columns.
pub fn assign(mut out: ArrayViewMut2<f32>, source: ArrayView2<f32>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(columns) = Rows::of(source.t())
        && (out.dim(), out.strides()[1]) == (source.dim(), 1)
        && is_x86_feature_detected!("avx")
    {
        let (rows, cols) = (out.nrows() / 8 * 8, out.ncols() / 8 * 8);
        // SAFETY: the CPU has AVX, and the rows of `out` are dense.
        unsafe { transpose_blocks(out.slice_mut(s![..rows, ..cols]), columns) };
        for rest in [s![rows.., ..], s![..rows, cols..]] {
            out.slice_mut(rest).assign(&source.slice(rest));
        }
        return;
    }
    out.assign(&source);
}

/// Fills `out`, whose sides 8 divides, in blocks of 8x8.
///
/// # Safety
/// The rows of `out` must be dense.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn transpose_blocks(mut out: ArrayViewMut2<f32>, columns: Rows) {
    use std::arch::x86_64::*;
    let (start, pitch) = (out.as_mut_ptr(), out.strides()[0]);
    for col in (0..out.ncols()).step_by(8) {
        let eight: [_; 8] =
            std::array::from_fn(|index| columns.row(col + index)[..out.nrows()].as_chunks::<4>().0);
        for top in (0..out.nrows()).step_by(4) {
            let four = |col: usize| bytemuck::cast(eight[col][top / 4]);
            let pair = |col: usize| _mm256_set_m128(four(col + 4), four(col));
            let (a, b) =
                (_mm256_unpacklo_ps(pair(0), pair(1)), _mm256_unpacklo_ps(pair(2), pair(3)));
            let (c, d) =
                (_mm256_unpackhi_ps(pair(0), pair(1)), _mm256_unpackhi_ps(pair(2), pair(3)));
            let rows = [
                _mm256_shuffle_ps::<0x44>(a, b),
                _mm256_shuffle_ps::<0xee>(a, b),
                _mm256_shuffle_ps::<0x44>(c, d),
                _mm256_shuffle_ps::<0xee>(c, d),
            ];
            for (row, values) in (top as isize..).zip(rows) {
                // SAFETY: these are eight neighbours in a row of `out`.
                unsafe { _mm256_storeu_ps(start.offset(row * pitch).add(col), values) };
            }
        }
    }
}
