//! The one matrix product under linear layers, attention and convolutions.

use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis};

use super::OnCpu;
use super::memory::{shaped, shaped_mut};
use crate::op::linear::Matmul;
use crate::{Engine, Result};

/// `out = left @ right`, or with `add`, `out += left @ right`; on this thread.
pub fn product(
    left: ArrayView2<f32>,
    right: ArrayView2<f32>,
    mut out: ArrayViewMut2<f32>,
    add: bool,
) {
    let ((rows, depth), cols) = (left.dim(), right.ncols());
    assert_eq!((right.nrows(), out.dim()), (depth, (rows, cols)));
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

/// A part of a product, with what its output starts from.
struct Tile<'a> {
    left: ArrayView2<'a, f32>,
    right: ArrayView2<'a, f32>,
    bias: Option<ArrayView1<'a, f32>>,
    addend: Option<ArrayView2<'a, f32>>,
    out: ArrayViewMut2<'a, f32>,
    add: bool,
}

impl Tile<'_> {
    /// The longest side of a tile: large enough to pay for packing, small enough for the caches.
    const SIDE: usize = 512;
    /// A product is halved at least this often, for the threads' sake, unless it is tiny.
    const HALVINGS: usize = 3;
    const TINY: usize = 1 << 21;

    fn compute(self, halvings: usize) {
        let ((rows, cols), depth) = (self.out.dim(), self.left.ncols());
        let side = rows.max(cols);
        let is_shared_out = halvings >= Self::HALVINGS || rows * cols * depth < Self::TINY;
        if side <= Self::SIDE && is_shared_out {
            self.finish();
        } else if side <= Self::SIDE && depth > 4 * side {
            self.halve_depth(halvings + 1);
        } else {
            let (first, second) = self.halve(Axis(usize::from(cols > rows)));
            rayon::join(|| first.compute(halvings + 1), || second.compute(halvings + 1));
        }
    }

    fn halve(self, axis: Axis) -> (Self, Self) {
        let len = self.out.len_of(axis);
        // Whole register tiles of every instruction set, where the length allows it.
        let at = if len >= 128 { (len / 2).next_multiple_of(16) } else { len / 2 };
        let (left, right, bias) = match axis {
            Axis(0) => {
                (self.left.split_at(axis, at), (self.right, self.right), (self.bias, self.bias))
            }
            _ => {
                let bias = self.bias.map(|bias| bias.split_at(Axis(0), at)).unzip();
                ((self.left, self.left), self.right.split_at(axis, at), bias)
            }
        };
        let addend = self.addend.map(|addend| addend.split_at(axis, at)).unzip();
        let (out, add) = (self.out.split_at(axis, at), self.add);
        (
            Self { left: left.0, right: right.0, bias: bias.0, addend: addend.0, out: out.0, add },
            Self { left: left.1, right: right.1, bias: bias.1, addend: addend.1, out: out.1, add },
        )
    }

    /// A weight's gradient is a small matrix summed over many rows, so the sum is what gets shared.
    fn halve_depth(mut self, halvings: usize) {
        let at = self.left.ncols() / 2;
        let (left, right) = (self.left.split_at(Axis(1), at), self.right.split_at(Axis(0), at));
        let mut partial = Array2::zeros(self.out.dim());
        let first = Tile {
            left: left.0.reborrow(),
            right: right.0.reborrow(),
            bias: self.bias.map(ArrayView1::reborrow),
            addend: self.addend.map(ArrayView2::reborrow),
            out: self.out.view_mut(),
            add: self.add,
        };
        let (left, right, out) = (left.1.reborrow(), right.1.reborrow(), partial.view_mut());
        let second = Tile { left, right, bias: None, addend: None, out, add: false };
        rayon::join(|| first.compute(halvings), || second.compute(halvings));
        self.out += &partial;
    }

    fn finish(mut self) {
        let mut started = self.add;
        let bias = self.bias.as_ref().and_then(|bias| bias.broadcast(self.out.dim()));
        for term in [self.addend.map(ArrayView2::reborrow), bias].into_iter().flatten() {
            if started {
                self.out += &term
            } else {
                self.out.assign(&term)
            }
            started = true;
        }
        product(self.left, self.right, self.out, started);
    }
}

impl OnCpu for Matmul<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let shape = (self.left.rows(), self.right.width());
        let tile = Tile {
            left: self.left.strided_matrix(),
            right: self.right.strided_matrix(),
            bias: self.bias.map(|bias| shaped(bias.floats(), shape.1)),
            addend: self.addend.map(|addend| shaped(addend.floats(), shape)),
            out: shaped_mut(self.out.array.floats_mut(), shape),
            add: self.out.add,
        };
        tile.compute(0);
        Ok(())
    }
}
