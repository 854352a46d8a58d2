//! Matrix products, described as a BLAS needs them.

use super::{Gpu, OnGpu};
use crate::op::elementwise::Combine;
use crate::op::epilogue::Epilogue;
use crate::op::linear::Matmul;
use crate::{Array, Engine, Error, Result};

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
        let Self { left, right, epilogue, out } = self;
        let Epilogue { gain: None, bias, activation: None, addend } = &epilogue else {
            return Err(Error::Unsupported("a GPU fuses only a bias and an addend".into()));
        };
        let (bias, addend) = (bias.as_ref(), addend.as_ref());
        let (plain, sum) = (Product::new(left, right, &out.array)?, out.array.clone());
        // cuBLASLt adds a bias only to matrices of whole 16-byte pieces. Otherwise the sum starts from it.
        let is_round = |bias: &Array| {
            let sizes = [left.width(), right.width(), bias.layout().start_offset()];
            left.rows() > 1 && sizes.iter().all(|size| size.is_multiple_of(8))
        };
        if let Some(bias) = bias.filter(|bias| !is_round(bias)) {
            Combine { xs: &bias.broadcast(sum.dims())?, factor: None, addend, out }
                .on_gpu(gpu, engine)?;
            return gpu.multiply(Product { addend: Some(sum), ..plain }, engine);
        }
        debug_assert!(addend.is_none() || !out.add);
        let addend = addend.cloned().or(out.add.then_some(sum));
        gpu.multiply(Product { bias: bias.cloned(), addend, ..plain }, engine)
    }
}
