//! Matrix products, described as a BLAS needs them.

use super::{Gpu, OnGpu};
use crate::op::linear::Matmul;
use crate::{Array, Engine, Result};

/// `out = left @ right + bias + addend`, for one matrix or each of a stack.
pub struct Product {
    pub left: Matrices,
    pub right: Matrices,
    pub bias: Option<Array>,
    /// Laid out as `out` is, and possibly the same array.
    pub addend: Option<Array>,
    pub out: Matrices,
}

/// A stack of matrices in each of which either the rows or the columns are dense.
pub struct Matrices {
    pub array: Array,
    pub layout: MatrixLayout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixLayout {
    pub count: usize,
    pub rows: usize,
    pub cols: usize,
    pub row_major: bool,
    /// Elements from one row to the next, or from one column to the next.
    pub pitch: usize,
    /// Elements from one matrix to the next.
    pub stride: usize,
}

impl Matrices {
    /// From (rows, columns) or (count, rows, columns).
    pub fn of(array: &Array) -> Result<Self> {
        let ([count, rows, cols], [stride, down, across]) =
            match (array.dims(), array.layout().stride()) {
                (&[rows, cols], &[down, across]) => ([1, rows, cols], [0, down, across]),
                (&[count, rows, cols], &[stride, down, across]) => {
                    ([count, rows, cols], [stride, down, across])
                }
                _ => return Err(array.misfit("a product", "two or three axes".into())),
            };
        let row_major = across == 1 && (down >= cols || rows == 1);
        let pitch = if row_major { down.max(cols) } else { across.max(rows) };
        Ok(Self {
            array: array.clone(),
            layout: MatrixLayout { count, rows, cols, row_major, pitch, stride },
        })
    }
}

impl Product {
    pub fn new(left: &Array, right: &Array, out: &Array) -> Result<Self> {
        Ok(Self {
            left: Matrices::of(left)?,
            right: Matrices::of(right)?,
            bias: None,
            addend: None,
            out: Matrices::of(out)?,
        })
    }
}

impl OnGpu for Matmul<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, engine: &Engine) -> Result<()> {
        debug_assert!(self.addend.is_none() || !self.out.add);
        let addend = self.addend.or(self.out.add.then_some(&self.out.array)).cloned();
        let plain = Product::new(self.left, self.right, &self.out.array)?;
        gpu.multiply(Product { bias: self.bias.cloned(), addend, ..plain }, engine)
    }
}
