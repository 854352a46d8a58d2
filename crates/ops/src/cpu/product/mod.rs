//! The one matrix product under linear layers, attention and convolutions, on one thread.
//!
//! In f32 it is the `gemm` crate's, which runs within a tenth of the peak. That crate has nothing
//! for bf16 or int8, which share the blocked product of this folder.

mod blocked;
mod lookahead;
mod panels;
mod strip;
#[cfg(test)]
mod tests;
mod words;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;

use candle_core::DType;
use ndarray::{ArrayView2, ArrayViewMut2};

pub use self::panels::{Packed, Right};
pub use self::strip::Multiplier;
pub use self::words::Format;

/// How products are computed. Their operands and results are f32 either way.
#[derive(Clone, Copy)]
pub enum Arithmetic {
    F32,
    /// The operands are rounded on their way into the cache.
    Rounded(Multiplier),
}

impl Arithmetic {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::BF16 => Self::Rounded(Multiplier::fastest(Format::Bf16)),
            _ => Self::F32,
        }
    }

    /// `out = left @ right`, or with `add`, `out += left @ right`. The rows of `out` are dense.
    pub fn product(
        self,
        left: ArrayView2<f32>,
        right: ArrayView2<f32>,
        out: ArrayViewMut2<f32>,
        add: bool,
    ) {
        assert_eq!((right.nrows(), out.dim()), (left.ncols(), (left.nrows(), right.ncols())));
        match self {
            Self::F32 => in_f32(left, right, out, add),
            Self::Rounded(multiplier) => multiplier.product(left, Right::Plain(right), out, add),
        }
    }
}

fn in_f32(left: ArrayView2<f32>, right: ArrayView2<f32>, mut out: ArrayViewMut2<f32>, add: bool) {
    let ((rows, depth), cols) = (left.dim(), right.ncols());
    let (out_strides, out) = ([out.strides()[0], out.strides()[1]], out.as_mut_ptr());
    // SAFETY: the three views are valid for these sizes and strides, and `out` is exclusive.
    unsafe {
        gemm::gemm(
            rows,
            cols,
            depth,
            out,
            out_strides[1],
            out_strides[0],
            add,
            left.as_ptr(),
            left.strides()[1],
            left.strides()[0],
            right.as_ptr(),
            right.strides()[1],
            right.strides()[0],
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

/// The length of each piece, when `len` is cut as evenly as multiples of `unit` allow into the
/// fewest of at most `longest`.
pub fn piece_len(len: usize, longest: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(longest).max(1)).max(1).next_multiple_of(unit)
}

/// Those pieces.
pub fn pieces(
    len: usize,
    longest: usize,
    unit: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let step = piece_len(len, longest, unit);
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}
