use multiversion::multiversion;
use ndarray::{ArrayView3, ArrayViewMut3, ShapeBuilder, Zip};
use rayon::prelude::*;

use super::memory::shaped_mut;
use super::{OnCpu, TASK, add_sums, lanes, rows, sum_over_rows};
use crate::op::elementwise::{Axis, ColumnSum, Combine};
use crate::{Array, Engine, Result};

/// Elements that pass through the L1 cache together.
const PIECE: usize = 512;

#[derive(Clone, Copy)]
enum Source<'a> {
    Floats(&'a [f32]),
    Bytes(&'a [u8]),
}

impl<'a> Source<'a> {
    fn of(array: &'a Array) -> Self {
        if array.is_bytes() { Self::Bytes(array.span()) } else { Self::Floats(array.span()) }
    }

    /// `piece[i] = combine(piece[i], self[start + i * stride])`.
    #[inline(always)]
    fn fold_into(
        self,
        piece: &mut [f32],
        start: usize,
        stride: usize,
        combine: impl Fn(f32, f32) -> f32,
    ) {
        match (self, stride) {
            (Self::Floats(data), 0) => piece.iter_mut().for_each(|x| *x = combine(*x, data[start])),
            (Self::Floats(data), 1) => {
                piece.iter_mut().zip(&data[start..]).for_each(|(x, &y)| *x = combine(*x, y));
            }
            (Self::Floats(data), _) => {
                for (index, x) in piece.iter_mut().enumerate() {
                    *x = combine(*x, data[start + index * stride]);
                }
            }
            (Self::Bytes(data), _) => {
                for (index, x) in piece.iter_mut().enumerate() {
                    *x = combine(*x, data[start + index * stride].into());
                }
            }
        }
    }
}

/// A [`Combine`] as pieces of lines along one axis.
struct Walk<'a> {
    outer: &'a [Axis],
    line: Axis,
    xs: Source<'a>,
    factor: Option<Source<'a>>,
    addend: Option<Source<'a>>,
    out_address: usize,
    add: bool,
}

impl Combine<'_> {
    /// The input as a stack of matrices with dense columns, if this is a dense copy of such a stack.
    fn transposed_source(&self, axes: &[Axis]) -> Option<ArrayView3<'_, f32>> {
        let [stack, rows, cols] = match *axes {
            [rows, cols] => [Axis { len: 1, strides: [0; 4] }, rows, cols],
            [stack, rows, cols] => [stack, rows, cols],
            _ => return None,
        };
        let is_copy =
            self.factor.is_none() && self.addend.is_none() && !self.out.add && !self.xs.is_bytes();
        let is_worth_it = rows.strides[1] == 1 && rows.len.min(cols.len) >= 8;
        let shape = (stack.len, rows.len, cols.len).strides((stack.strides[1], 1, cols.strides[1]));
        (is_copy && is_worth_it && self.out.array.layout().is_contiguous())
            .then(|| ArrayView3::from_shape(shape, self.xs.span()).ok())?
    }
}

fn transpose(mut out: ArrayViewMut3<f32>, source: ArrayView3<f32>) {
    const BAND: usize = 32;
    Zip::from(out.outer_iter_mut()).and(source.outer_iter()).par_for_each(|mut out, source| {
        let bands = out.axis_chunks_iter_mut(ndarray::Axis(0), BAND).into_par_iter();
        bands
            .zip(source.axis_chunks_iter(ndarray::Axis(0), BAND))
            .for_each(|(out, source)| rows::assign(out, source));
    });
}

impl OnCpu for Combine<'_> {
    fn on_cpu(self, _: &Engine) -> Result<()> {
        let mut axes = self.axes()?;
        assert_eq!(self.out.array.dtype(), candle_core::DType::F32);
        if self.xs.len() == 0 {
            return Ok(());
        }
        if let Some(source) = self.transposed_source(&axes) {
            transpose(shaped_mut(self.out.array.clone().floats_mut(), source.dim()), source);
            return Ok(());
        }
        // A short innermost axis, such as a filter's nine taps, would spend its time on indexing.
        let long = axes.iter().rposition(|axis| axis.len >= lanes::LANES);
        let line = axes.remove(long.unwrap_or(axes.len() - 1));
        let walk = Walk {
            outer: &axes,
            line,
            xs: Source::of(self.xs),
            factor: self.factor.map(Source::of),
            addend: self.addend.map(Source::of),
            out_address: self.out.array.address(),
            add: self.out.add,
        };
        let pieces = self.xs.len() / line.len * line.len.div_ceil(PIECE);
        let step = TASK / line.len.min(PIECE);
        let task = |task: usize| combine_pieces(&walk, task * step..pieces.min((task + 1) * step));
        (0..pieces.div_ceil(step)).into_par_iter().for_each(task);
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn combine_pieces(walk: &Walk, pieces: std::ops::Range<usize>) {
    let Axis { len, strides } = walk.line;
    let mut buffer = [0.0; PIECE];
    for piece in pieces {
        let (mut line, first) = (piece / len.div_ceil(PIECE), piece % len.div_ceil(PIECE) * PIECE);
        let mut starts = strides.map(|stride| first * stride);
        for axis in walk.outer.iter().rev() {
            starts =
                std::array::from_fn(|array| starts[array] + line % axis.len * axis.strides[array]);
            line /= axis.len;
        }
        let piece = &mut buffer[..PIECE.min(len - first)];
        walk.xs.fold_into(piece, starts[1], strides[1], |_, x| x);
        if let Some(factor) = walk.factor {
            factor.fold_into(piece, starts[2], strides[2], |x, factor| x * factor);
        }
        if let Some(addend) = walk.addend {
            addend.fold_into(piece, starts[3], strides[3], |x, addend| x + addend);
        }
        let out = (walk.out_address as *mut f32).wrapping_add(starts[0]);
        let write = |offset: usize, value: f32| {
            // SAFETY: the offset is that of an element of the output view, which repeats no element,
            // and each piece is visited by one task.
            let out = unsafe { &mut *out.add(offset) };
            *out = if walk.add { *out + value } else { value };
        };
        match strides[0] {
            1 => piece.iter().enumerate().for_each(|(index, &value)| write(index, value)),
            stride => {
                piece.iter().enumerate().for_each(|(index, &value)| write(index * stride, value))
            }
        }
    }
}

impl OnCpu for ColumnSum<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (xs, width) = (self.xs.floats(), self.xs.width());
        let sums = sum_over_rows(self.xs.rows(), width, width, |rows, sums| {
            add_rows(&xs[rows.start * width..rows.end * width], sums);
        });
        add_sums(&mut self.sum, &sums);
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn add_rows(rows: &[f32], sums: &mut [f32]) {
    for row in rows.chunks_exact(sums.len()) {
        lanes::add_scaled(sums, 1.0, row);
    }
}
