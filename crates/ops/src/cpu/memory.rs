//! Host memory, and arrays as slices of it.

use std::slice;

use bytemuck::Pod;
use candle_core::{CpuStorage, DType, Storage, Tensor, WithDType};
use memmap2::MmapMut;
use ndarray::{ArrayView, Dimension, IxDyn, ShapeBuilder};
use rayon::prelude::*;

use super::TASK;
use super::product::{Format, Multiplier};
use crate::backend::Backend;
use crate::gpu::Gpu;
use crate::pool::Allocation;
use crate::{Array, Error, PeakMemory, Result};

pub(crate) struct Cpu;

impl Cpu {
    pub fn fastest_dtype() -> DType {
        if Multiplier::fastest(Format::Bf16).gains { DType::BF16 } else { DType::F32 }
    }
}

impl Backend for Cpu {
    fn gpu(&self) -> Option<&dyn Gpu> {
        None
    }

    /// On few cells, Winograd's fourfold filters cost more than its products save.
    fn convolves_directly(&self, stride: usize, _: [usize; 2], cells: usize) -> bool {
        stride == 1 && cells >= 100
    }

    /// Anonymous pages, which cost nothing until they are touched.
    fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let mut pages = MmapMut::map_anon(bytes).map_err(|_| Error::OutOfMemory("CPU"))?;
        // Only a hint: it saves most page faults and TLB misses where the system follows it.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Ok(Allocation { address: pages.as_mut_ptr() as usize, _owner: Box::new(pages) })
    }

    fn address_of(&self, tensor: &Tensor) -> Result<usize> {
        match &*tensor.storage_and_layout().0 {
            Storage::Cpu(CpuStorage::F32(data)) => Ok(data.as_ptr() as usize),
            #[cfg(any(test, feature = "testing"))]
            Storage::Cpu(CpuStorage::BF16(data)) => Ok(data.as_ptr() as usize),
            Storage::Cpu(CpuStorage::U32(data)) => Ok(data.as_ptr() as usize),
            Storage::Cpu(CpuStorage::U8(data)) => Ok(data.as_ptr() as usize),
            _ => Err(Error::Unsupported(format!("the CPU kernels cannot read {tensor:?}"))),
        }
    }

    fn upload(&self, bytes: &[u8], array: &mut Array) -> Result<()> {
        bytes_mut(array).copy_from_slice(bytes);
        Ok(())
    }

    fn clear(&self, array: &mut Array) -> Result<()> {
        bytes_mut(array).par_chunks_mut(8 * TASK).for_each(|bytes| bytes.fill(0));
        Ok(())
    }

    fn facts(&self) -> Result<Vec<(&'static str, String)>> {
        let kernel = |format| Multiplier::fastest(format).name.into();
        Ok(vec![
            ("SIMD", super::lanes::instruction_set()),
            ("bf16 products", kernel(Format::Bf16)),
            ("int8 products", kernel(Format::Int8)),
        ])
    }

    fn peak_memory(&self) -> PeakMemory {
        PeakMemory { bytes: peak_resident_bytes(), kind: "process_rss" }
    }
}

#[cfg(unix)]
fn peak_resident_bytes() -> Option<usize> {
    // SAFETY: zeros are a valid `rusage`, and `getrusage` writes only to it.
    let (status, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_SELF, &mut usage), usage)
    };
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    (status == 0).then_some(usage.ru_maxrss as usize * unit)
}

#[cfg(not(unix))]
fn peak_resident_bytes() -> Option<usize> {
    None
}

fn bytes_mut(array: &mut Array) -> &mut [u8] {
    assert!(array.layout().is_contiguous() && array.is_on_host());
    let length = array.bytes().len();
    // SAFETY: a dense view covers exactly these bytes, which its memory keeps alive. It is a
    // kernel's output, so by `Array`'s rule nothing else reads or writes them meanwhile.
    unsafe { slice::from_raw_parts_mut(array.address() as *mut u8, length) }
}

impl Array {
    /// All memory from the first element in view to the last.
    pub fn span<T: WithDType>(&self) -> &[T] {
        assert_eq!(self.dtype(), T::DTYPE);
        assert!(self.is_on_host(), "a pass on the CPU was given a GPU's array");
        // SAFETY: a view lies inside its memory, which it keeps alive, and by `Array`'s rule no
        // kernel writes to its own inputs.
        unsafe { slice::from_raw_parts(self.address() as *const T, self.extent()) }
    }

    pub(super) fn elements_mut<T: WithDType + Pod>(&mut self) -> &mut [T] {
        assert_eq!(self.dtype(), T::DTYPE);
        bytemuck::cast_slice_mut(bytes_mut(self))
    }

    pub(super) fn floats(&self) -> &[f32] {
        assert!(self.layout().is_contiguous());
        self.span()
    }

    pub(crate) fn floats_mut(&mut self) -> &mut [f32] {
        self.elements_mut()
    }

    /// The array with whatever strides it has.
    pub(super) fn strided<D: Dimension>(&self) -> ArrayView<'_, f32, D> {
        let shape = IxDyn(self.dims()).strides(IxDyn(self.layout().stride()));
        let view =
            ArrayView::from_shape(shape, self.span()).and_then(ArrayView::into_dimensionality);
        view.expect("the span holds the view, and operations check their axes")
    }

    pub(super) fn is_bytes(&self) -> bool {
        self.dtype() == DType::U8
    }
}

/// A dense slice as an array of this shape.
pub(super) fn shaped<Shape: ShapeBuilder>(
    data: &[f32],
    shape: Shape,
) -> ArrayView<'_, f32, Shape::Dim> {
    ArrayView::from_shape(shape, data).expect("operations check their shapes")
}

/// As [`shaped`], to write to.
pub(super) fn shaped_mut<Shape: ShapeBuilder>(
    data: &mut [f32],
    shape: Shape,
) -> ndarray::ArrayViewMut<'_, f32, Shape::Dim> {
    ndarray::ArrayViewMut::from_shape(shape, data).expect("operations check their shapes")
}
