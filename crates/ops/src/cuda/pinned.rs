//! Transfers through page-locked host memory, which the GPU copies while the host goes on.

use std::sync::{Arc, Mutex};

use candle_core::cuda::cudarc::driver::{CudaEvent, CudaStream, PinnedHostSlice, result};

use crate::{Array, Result, lock};

/// Buffers that are kept for the next transfer of their size, since pinning is slow.
#[derive(Clone, Default)]
pub struct Shelf(Arc<Mutex<Vec<Transfer>>>);

const SHELVED: usize = 32;

struct Transfer {
    buffer: PinnedHostSlice<u8>,
    done: CudaEvent,
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.done.context().record_err(self.done.synchronize());
    }
}

impl Shelf {
    fn take(&self, stream: &CudaStream, bytes: usize) -> Result<Transfer> {
        let mut shelf = lock(&self.0);
        if let Some(index) =
            shelf.iter().position(|idle| idle.buffer.len() == bytes && idle.done.is_complete())
        {
            return Ok(shelf.remove(index));
        }
        // SAFETY: the bytes are written before they are read. No flags, since the host reads too.
        let buffer = unsafe { stream.context().alloc_pinned_with_flags(bytes, 0) }?;
        Ok(Transfer { buffer, done: stream.context().new_event(None)? })
    }

    fn put_back(&self, transfer: Transfer) {
        let mut shelf = lock(&self.0);
        if shelf.len() == SHELVED {
            shelf.remove(0);
        }
        shelf.push(transfer);
    }

    /// Starts to copy `bytes` into a dense array of that size.
    pub fn upload(&self, stream: &CudaStream, bytes: &[u8], array: &Array) -> Result<()> {
        let mut transfer = self.take(stream, array.bytes().len())?;
        let buffer = transfer.buffer.as_mut_slice()?;
        buffer.copy_from_slice(bytes);
        // SAFETY: the sizes are equal, and the buffer is not touched again until `done`.
        unsafe { result::memcpy_htod_async(array.address() as u64, buffer, stream.cu_stream()) }?;
        transfer.done.record(stream)?;
        self.put_back(transfer);
        Ok(())
    }

    /// Starts to copy a dense f32 array, and returns the way to wait for it.
    pub fn download(
        &self,
        stream: &CudaStream,
        array: &Array,
    ) -> Result<impl FnOnce() -> Result<Vec<f32>> + Send + use<>> {
        let mut transfer = self.take(stream, array.bytes().len())?;
        // SAFETY: as for an upload.
        unsafe {
            result::memcpy_dtoh_async(
                transfer.buffer.as_mut_slice()?,
                array.address() as u64,
                stream.cu_stream(),
            )
        }?;
        transfer.done.record(stream)?;
        let shelf = self.clone();
        Ok(move || {
            transfer.done.synchronize()?;
            let values = bytemuck::cast_slice(transfer.buffer.as_slice()?).to_vec();
            shelf.put_back(transfer);
            Ok(values)
        })
    }
}
