//! Memory that will be needed soon. A strip's multiplier asks for it between its multiplications,
//! which would otherwise wait for it.

use ndarray::ArrayView2;

use crate::cpu::lanes::LANES;

/// Runs of cache lines, evenly spaced. They are never read through this.
#[derive(Clone, Copy, Default)]
pub struct Lookahead {
    start: usize,
    /// Bytes from one run to the next.
    pitch: usize,
    runs: usize,
    lines: usize,
}

impl Lookahead {
    pub fn of(mut block: ArrayView2<f32>) -> Self {
        if block.strides()[0] < block.strides()[1] {
            block.swap_axes(0, 1);
        }
        Self {
            start: block.as_ptr() as usize,
            pitch: 4 * block.strides()[0].unsigned_abs(),
            runs: block.nrows(),
            lines: block.ncols().div_ceil(LANES),
        }
    }

    /// Adds one of `parts` equal parts to a list of addresses.
    #[inline(always)]
    pub fn share(self, part: usize, parts: usize, addresses: &mut Vec<usize>) {
        for run in self.runs * part / parts..self.runs * (part + 1) / parts {
            addresses.extend((0..self.lines).map(|line| self.start + run * self.pitch + 64 * line));
        }
    }
}

#[inline(always)]
pub fn prefetch(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, whatever its address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address as *const i8);
    }
}
