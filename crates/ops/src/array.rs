//! Strided views of device memory.

use std::sync::Arc;

use candle_core::{DType, Device, Layout, Tensor};

use crate::backend::Backend;
use crate::pool::Lease;
use crate::{Error, Result};

/// Rows and columns of a feature map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Grid {
    /// Cells from top to bottom.
    pub rows: usize,
    /// Cells from left to right.
    pub cols: usize,
}

impl Grid {
    /// A grid of `rows` by `cols` cells.
    pub const fn new(rows: usize, cols: usize) -> Self {
        Self { rows, cols }
    }

    /// The number of cells.
    pub const fn cells(self) -> usize {
        self.rows * self.cols
    }

    /// The offsets between any two cells, as a grid whose centre is no offset.
    pub const fn offsets(self) -> Self {
        Self::new((2 * self.rows).saturating_sub(1), (2 * self.cols).saturating_sub(1))
    }

    /// The grid that a layer with this stride leaves.
    pub const fn strided(self, stride: usize) -> Self {
        Self::new(self.rows.div_ceil(stride), self.cols.div_ceil(stride))
    }
}

/// How long an array's contents stay the same, and so how long anything made from it may be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stability {
    Transient,
    UntilNextUpdate,
    /// Constant, but what is made from it is worth its memory only while a predictor lives.
    WhilePredicting,
    Constant,
}

enum Memory {
    Pooled { _lease: Lease },
    Candle { _tensor: Tensor, backend: Arc<dyn Backend> },
}

impl Drop for Memory {
    /// candle frees a tensor at once, unaware of our kernels that may still be using it.
    fn drop(&mut self) {
        if let Self::Candle { backend, .. } = self {
            // A failure of the device shows again at its next use.
            let _ = backend.synchronize();
        }
    }
}

/// A view of a candle tensor's storage or of pooled memory. Cloning shares the memory.
///
/// Only kernels write to arrays, through their outputs, and no input of a kernel overlaps one of
/// its outputs. An output is either fresh, or [unshared](Self::is_unshared), or one of the buffers
/// that exist to be updated: gradients, parameters and running statistics. No lock keeps another
/// thread from those; see [`Parameters`](crate::Parameters).
#[derive(Clone)]
pub(crate) struct Array {
    memory: Arc<Memory>,
    base: usize,
    /// The elements from `base` on that a view may cover.
    capacity: usize,
    is_on_host: bool,
    layout: Layout,
    dtype: DType,
    pub stability: Stability,
}

impl Array {
    pub fn pooled(lease: Lease, dims: &[usize], dtype: DType, device: &Device) -> Self {
        let base = lease.address;
        Self::new(Memory::Pooled { _lease: lease }, base, Layout::contiguous(dims), dtype, device)
    }

    pub fn of_tensor(tensor: &Tensor, backend: &Arc<dyn Backend>) -> Result<Self> {
        let memory = Memory::Candle { _tensor: tensor.detach(), backend: backend.clone() };
        let (base, layout) = (backend.address_of(tensor)?, tensor.layout().clone());
        Ok(Self::new(memory, base, layout, tensor.dtype(), tensor.device()))
    }

    fn new(memory: Memory, base: usize, layout: Layout, dtype: DType, device: &Device) -> Self {
        let (memory, is_on_host, stability) =
            (Arc::new(memory), device.is_cpu(), Stability::Transient);
        let array = Self { memory, base, capacity: 0, is_on_host, layout, dtype, stability };
        Self { capacity: array.layout.start_offset() + array.extent(), ..array }
    }

    pub fn is_on_host(&self) -> bool {
        self.is_on_host
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn dims(&self) -> &[usize] {
        self.layout.dims()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn len(&self) -> usize {
        self.layout.shape().elem_count()
    }

    /// The length of the last axis: channels, in a channels-last array.
    pub fn width(&self) -> usize {
        self.dims().last().copied().unwrap_or(1)
    }

    /// The product of all axes but the last.
    pub fn rows(&self) -> usize {
        self.len() / self.width().max(1)
    }

    /// The address of the first element in view.
    pub fn address(&self) -> usize {
        self.base + self.layout.start_offset() * self.dtype.size_in_bytes()
    }

    /// The number of elements from the first in view to the last.
    pub fn extent(&self) -> usize {
        let axes = self.dims().iter().zip(self.layout.stride());
        let last: usize = axes.map(|(len, stride)| len.saturating_sub(1) * stride).sum();
        if self.len() == 0 { 0 } else { last + 1 }
    }

    /// The addresses from the first element in view to the last.
    pub fn bytes(&self) -> std::ops::Range<usize> {
        self.address()..self.address() + self.extent() * self.dtype.size_in_bytes()
    }

    pub fn is_pooled(&self) -> bool {
        matches!(*self.memory, Memory::Pooled { .. })
    }

    /// Whether this is a dense pooled array that nothing else can see, so it may be overwritten.
    pub fn is_unshared(&self) -> bool {
        Arc::strong_count(&self.memory) == 1
            && self.is_pooled()
            && self.layout.is_contiguous()
            && self.layout.start_offset() == 0
    }

    /// The axes of an array that `operation` needs to have exactly `N`.
    pub fn axes<const N: usize>(&self, operation: &'static str) -> Result<[usize; N]> {
        self.dims().try_into().map_err(|_| self.misfit(operation, format!("{N} axes")))
    }

    pub fn expect_dims(&self, operation: &'static str, dims: &[usize]) -> Result<()> {
        if self.dims() == dims { Ok(()) } else { Err(self.misfit(operation, format!("{dims:?}"))) }
    }

    pub fn misfit(&self, operation: &'static str, expected: String) -> Error {
        Error::Shape { operation, expected, found: self.dims().to_vec() }
    }

    /// The same view, from which nothing is kept for longer than `stability` allows.
    pub fn at_most(&self, stability: Stability) -> Self {
        Self { stability: self.stability.min(stability), ..self.clone() }
    }

    /// Another view of the same memory. Every kernel relies on its lying inside that.
    pub fn viewed(&self, layout: Layout) -> Self {
        let view = Self { layout, ..self.clone() };
        let end = view.layout.start_offset().checked_add(view.extent());
        assert!(
            view.len() == 0 || end.is_some_and(|end| end <= self.capacity),
            "a view leaves its array"
        );
        view
    }

    pub fn reshape(&self, dims: &[usize]) -> Result<Self> {
        if !self.layout.is_contiguous() || dims.iter().product::<usize>() != self.len() {
            return Err(self.misfit("reshape", format!("a dense array that fills {dims:?}")));
        }
        Ok(self.viewed(Layout::contiguous_with_offset(dims, self.layout.start_offset())))
    }

    /// (rows, width).
    pub fn matrix(&self) -> Result<Self> {
        self.reshape(&[self.rows(), self.width()])
    }

    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Self> {
        Ok(self.viewed(self.layout.narrow(axis, start, len)?))
    }

    /// One entry along an axis, without that axis.
    pub fn index(&self, axis: usize, index: usize) -> Result<Self> {
        let layout = self.layout.narrow(axis, index, 1)?;
        let without = |numbers: &[usize]| [&numbers[..axis], &numbers[axis + 1..]].concat();
        Ok(self.viewed(Layout::new(
            without(layout.dims()).into(),
            without(layout.stride()),
            layout.start_offset(),
        )))
    }

    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        Ok(self.viewed(self.layout.permute(axes)?))
    }

    pub fn transposed(&self) -> Result<Self> {
        self.permute(&[1, 0])
    }

    pub fn broadcast(&self, dims: &[usize]) -> Result<Self> {
        Ok(self.viewed(self.layout.broadcast_as(dims)?))
    }
}

/// Where a kernel puts its result: over the array's contents, or on top of them.
pub(crate) struct Target {
    pub array: Array,
    pub add: bool,
}

impl Target {
    pub fn overwrite(array: &Array) -> Self {
        Self { array: array.clone(), add: false }
    }

    pub fn add_to(array: &Array) -> Self {
        Self { array: array.clone(), add: true }
    }

    pub fn matrix(self) -> Result<Self> {
        Ok(Self { array: self.array.matrix()?, add: self.add })
    }
}
