//! Memory that is taken from the device once and then reused.
//!
//! Fresh pages cost more than most kernels that fill them, and a CUDA graph needs addresses that
//! stay put. So arrays are ranges of a few large chunks, which live as long as their pool.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use range_alloc::RangeAllocator;

use crate::backend::Backend;
use crate::{Result, lock};

const CHUNK_BYTES: usize = 256 << 20;
const ALIGNMENT: usize = 256;

/// Device memory that is released when `_owner` is dropped, once no kernel uses it.
pub(crate) struct Allocation {
    pub address: usize,
    pub _owner: Box<dyn Send + Sync>,
}

#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<Mutex<Stock>>);

#[derive(Default)]
struct Stock {
    chunks: Vec<(Allocation, RangeAllocator<usize>)>,
    /// Ranges that have come back and are not free for reuse yet, oldest first.
    resting: VecDeque<Place>,
    /// How many bytes may rest.
    patience: usize,
}

/// A chunk's number, and a range of it.
type Place = (usize, Range<usize>);

/// A range of a chunk, which goes back to the pool when dropped.
pub(crate) struct Lease {
    pub address: usize,
    pool: Pool,
    place: Place,
}

impl Pool {
    /// A pool that lets memory rest before reusing it. A kernel that overwrites an array has to wait
    /// for all that read it, so prompt reuse would put independent kernels in a queue.
    #[cfg(feature = "cuda")]
    pub fn unhurried() -> Self {
        Self(Arc::new(Mutex::new(Stock { patience: CHUNK_BYTES, ..Stock::default() })))
    }

    pub fn lease(&self, backend: &dyn Backend, bytes: usize) -> Result<Lease> {
        let bytes = bytes.max(1).next_multiple_of(ALIGNMENT);
        let chunks = &mut lock(&self.0).chunks;
        loop {
            for (chunk, (memory, ranges)) in chunks.iter_mut().enumerate() {
                if let Ok(range) = ranges.allocate_range(bytes) {
                    let address = memory.address + range.start;
                    return Ok(Lease { address, pool: self.clone(), place: (chunk, range) });
                }
            }
            let size = bytes.max(CHUNK_BYTES);
            chunks.push((backend.allocate(size)?, RangeAllocator::new(0..size)));
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Stock { chunks, resting, patience } = &mut *lock(&self.pool.0);
        resting.push_back(self.place.clone());
        let mut bytes: usize = resting.iter().map(|(_, range)| range.len()).sum();
        while let Some((chunk, range)) = resting.pop_front_if(|_| bytes > *patience) {
            bytes -= range.len();
            chunks[chunk].1.free_range(range);
        }
    }
}

#[cfg(test)]
mod tests {
    use candle_core::DType;

    use crate::testing::engines;

    #[test]
    fn memory_is_reused_once_it_has_come_back() {
        for engine in engines() {
            let [first, second] = [(); 2].map(|()| engine.empty(&[1000], DType::F32).unwrap());
            assert!(first.bytes().end <= second.address());
            let address = first.address();
            drop(first);
            assert_eq!(engine.empty(&[900], DType::F32).unwrap().address(), address);
        }
    }

    #[test]
    fn running_out_of_memory_says_what_to_lower_and_harms_nothing() {
        for engine in engines() {
            let message = engine.empty(&[1 << 30, 1 << 20], DType::F32).err().unwrap().to_string();
            assert!(message.contains("out of memory; lower the batch"), "{message}");
            engine.zeros(&[8], DType::F32).and_then(|_| engine.synchronize()).unwrap();
        }
    }
}
