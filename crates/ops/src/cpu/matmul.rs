//! A product shared out among the threads, as tiles of its result.

use candle_core::DType;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Ix2, s};
use rayon::prelude::*;

use super::OnCpu;
use super::epilogue::Finisher;
use super::memory::shaped_mut;
use super::product::{Arithmetic, Format, Multiplier, Packed, Right, piece_len};
use crate::array::Stability;
use crate::op::linear::Matmul;
use crate::{Array, Engine, Result};

/// A product is cut into at least this many tasks, as far as they stay efficient.
const ENOUGH_TASKS: usize = 16;
/// The fewest multiply-adds that are worth a task.
const WORTH_A_TASK: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Operands<'a> {
    arithmetic: Arithmetic,
    left: ArrayView2<'a, f32>,
    right: ArrayView2<'a, f32>,
    /// `right` in the format of the arithmetic.
    packed: Option<&'a Array>,
}

impl Operands<'_> {
    /// The longest rows and columns of a tile. Each tile packs its part of the right operand, and
    /// rounds its part of the left one, so a longer side pays for that better.
    fn longest_sides(self) -> [usize; 2] {
        match self.arithmetic {
            // A left operand with dense rows is read where it lies.
            Arithmetic::F32 if self.left.strides()[1] == 1 => [512, 128],
            Arithmetic::F32 => [512, 256],
            Arithmetic::Rounded(_) if self.packed.is_some() => [256, 512],
            Arithmetic::Rounded(_) => [512, 512],
        }
    }

    /// The sides of a tile, and the number of tiles.
    fn tiling(self, enough: usize) -> ([usize; 2], usize) {
        let ((rows, depth), cols) = (self.left.dim(), self.right.ncols());
        let mut longest = self.longest_sides();
        loop {
            let sides = [piece_len(rows, longest[0], 6), piece_len(cols, longest[1], 32)];
            let count = rows.div_ceil(sides[0]) * cols.div_ceil(sides[1]);
            // Small tiles are slower, so they are taken only for a first even share.
            let shortest = if count >= 4 && count.is_multiple_of(2) { 192 } else { 64 };
            let axis = usize::from(sides[1] > sides[0]);
            if count >= enough
                || sides[axis] < 2 * shortest
                || sides[0] * sides[1] * depth < 2 * WORTH_A_TASK
            {
                return (sides, count);
            }
            longest[axis] = sides[axis].div_ceil(2);
        }
    }

    /// A weight's gradient is a small matrix summed over many rows, so the sum is what gets shared.
    fn compute(
        self,
        mut out: ArrayViewMut2<f32>,
        add: bool,
        enough: usize,
        finish: Option<&Finisher>,
    ) {
        let ((rows, cols), depth) = (out.dim(), self.left.ncols());
        // Its left operand is transposed. Other sums stay whole, or they would depend on the batch.
        let is_long_sum = self.left.strides()[1] != 1 && depth > 8 * rows.max(cols).max(64);
        if !is_long_sum || self.tiling(0).1 >= enough || self.packed.is_some() {
            return self.in_tiles(out, add, enough, finish);
        }
        let [first, second] = [0..depth / 2, depth / 2..depth].map(|part| Self {
            left: self.left.slice_move(s![.., part.clone()]),
            right: self.right.slice_move(s![part, ..]),
            ..self
        });
        let mut partial = Array2::zeros(out.dim());
        rayon::join(
            || first.compute(out.view_mut(), add, enough / 2, None),
            || second.compute(partial.view_mut(), false, enough / 2, None),
        );
        out += &partial;
        finish.inspect(|finish| finish.apply(out, [0, 0]));
    }

    fn in_tiles(
        self,
        mut out: ArrayViewMut2<f32>,
        add: bool,
        enough: usize,
        finish: Option<&Finisher>,
    ) {
        let ([height, width], _) = self.tiling(enough);
        let strips = out.axis_chunks_iter_mut(Axis(0), height).into_par_iter().enumerate();
        strips.with_max_len(1).for_each(|(row, mut strip)| {
            let tiles = strip.axis_chunks_iter_mut(Axis(1), width).into_par_iter().enumerate();
            tiles.with_max_len(1).for_each(|(col, mut tile)| {
                let corner = [row * height, col * width];
                self.multiply(tile.view_mut(), corner, add);
                finish.inspect(|finish| finish.apply(tile, corner));
            });
        });
    }

    fn multiply(self, tile: ArrayViewMut2<f32>, [top, first]: [usize; 2], add: bool) {
        let left = self.left.slice(s![top..top + tile.nrows(), ..]);
        match (self.arithmetic, self.packed) {
            (Arithmetic::Rounded(multiplier), Some(packed)) => {
                multiplier.product(left, Right::Packed(Packed::new(packed, first)), tile, add)
            }
            (arithmetic, _) => arithmetic.product(
                left,
                self.right.slice(s![.., first..first + tile.ncols()]),
                tile,
                add,
            ),
        }
    }
}

impl OnCpu for Matmul<'_> {
    fn on_cpu(mut self, engine: &Engine) -> Result<()> {
        let arithmetic = if engine.is_int8() && self.right.stability == Stability::Constant {
            Arithmetic::Rounded(Multiplier::fastest(Format::Int8))
        } else {
            Arithmetic::of(engine.dtype())
        };
        // Only a predictor keeps weights in the order of its products. A training pass has rows
        // enough to pay for that each time, and more use for the memory.
        let weights = self.right.at_most(Stability::WhilePredicting);
        let is_kept = engine.keeps(&[&weights]) && weights.len() > 0;
        let is_tall = self.left.dims()[0] > 512 && self.left.strided::<Ix2>().strides()[1] == 1;
        let (right, packed) = match arithmetic {
            Arithmetic::F32 if is_kept => (engine.dense(&weights, DType::F32)?, None),
            Arithmetic::Rounded(Multiplier { format, .. }) if is_kept => {
                let pack = || Packed::make(engine, format, weights.strided::<Ix2>());
                (
                    weights.clone(),
                    Some(engine.derived(&format!("{format:?} panels"), &[&weights], pack)?),
                )
            }
            // Several rows of tiles would each pack the same columns.
            Arithmetic::Rounded(Multiplier { format, .. }) if is_tall && weights.len() > 0 => {
                let packed = Packed::make(engine, format, weights.strided::<Ix2>())?;
                (weights, Some(packed))
            }
            _ => (weights, None),
        };
        let (left, right) = (self.left.strided::<Ix2>(), right.strided::<Ix2>());
        let mut out = shaped_mut(self.out.array.floats_mut(), (left.nrows(), right.ncols()));
        if left.is_empty() && !self.out.add {
            out.fill(0.0);
        }
        let operands = Operands { arithmetic, left, right, packed: packed.as_ref() };
        let finisher = Finisher::new(&self.epilogue, right.ncols());
        operands.compute(out, self.out.add, ENOUGH_TASKS, Some(&finisher));
        Ok(())
    }
}
