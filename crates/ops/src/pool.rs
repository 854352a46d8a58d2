//! Memory that is taken from the device once and lent out again and again.
//!
//! Fresh pages cost more than most kernels that fill them, and a CUDA graph needs addresses that
//! stay put. So arrays are ranges of a few large chunks, which live as long as their pool.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use range_alloc::RangeAllocator;

use crate::backend::Backend;
use crate::{Error, Result, lock};

const CHUNK_BYTES: usize = 256 << 20;
const ALIGNMENT: usize = 256;

/// Device memory that is released when `_owner` is dropped.
pub(crate) struct Allocation {
    pub address: usize,
    pub _owner: Box<dyn Send + Sync>,
}

struct Chunk {
    memory: Allocation,
    ranges: RangeAllocator<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<Mutex<Vec<Chunk>>>);

/// A range of a chunk, which goes back to the pool when dropped.
pub(crate) struct Lease {
    pub address: usize,
    pool: Pool,
    chunk: usize,
    range: Range<usize>,
}

impl Pool {
    pub fn lease(&self, backend: &Backend, bytes: usize) -> Result<Lease> {
        let bytes = bytes.max(1).next_multiple_of(ALIGNMENT);
        let mut chunks = lock(&self.0);
        loop {
            for (index, chunk) in chunks.iter_mut().enumerate() {
                if let Ok(range) = chunk.ranges.allocate_range(bytes) {
                    let address = chunk.memory.address + range.start;
                    return Ok(Lease { address, pool: self.clone(), chunk: index, range });
                }
            }
            let size = bytes.max(CHUNK_BYTES);
            let memory = backend.allocate(size).ok_or_else(|| Error::OutOfMemory {
                device: backend.name(),
                held: total_bytes(&chunks),
            })?;
            chunks.push(Chunk { memory, ranges: RangeAllocator::new(0..size) });
        }
    }
}

fn total_bytes(chunks: &[Chunk]) -> usize {
    chunks.iter().map(|chunk| chunk.ranges.initial_range().end).sum()
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.pool.0)[self.chunk].ranges.free_range(self.range.clone());
    }
}
