//! A kernel's arguments, laid out as the C struct of the same name in `kernels/`.

use bytemuck::Pod;
use candle_core::DType;

use super::Gpu;
use crate::{Array, Error, Grid, Result};

pub const THREADS: usize = 256;
pub const WARP: usize = 32;
/// Blocks that keep any GPU busy, for kernels whose blocks loop over their work.
pub const BUSY_BLOCKS: usize = 1024;

/// One launch, built up in the order of the struct's fields.
#[must_use]
pub struct Launch {
    name: &'static str,
    /// Neighbouring channels that a thread takes: the kernel's `V`.
    lanes: usize,
    pub blocks: [usize; 3],
    pub threads: usize,
    pub arguments: Vec<u8>,
    pub reads: Vec<Array>,
    pub writes: Vec<Array>,
    overflows: bool,
}

impl Launch {
    /// A kernel whose threads take one channel each.
    pub fn new(name: &'static str) -> Self {
        let (arguments, reads, writes) = Default::default();
        Self {
            name,
            lanes: 1,
            blocks: [1; 3],
            threads: THREADS,
            arguments,
            reads,
            writes,
            overflows: false,
        }
    }

    /// A kernel whose threads take `lanes` channels each, if that divides `width` and all arrays start
    /// at such a multiple. It must get its arrays before its sizes.
    pub fn wide(name: &'static str, lanes: usize, width: usize) -> Self {
        Self { lanes: if width.is_multiple_of(lanes) { lanes } else { 1 }, ..Self::new(name) }
    }

    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// The name under which the kernel is exported.
    pub fn symbol(&self) -> String {
        format!("{}_{}", self.name, self.lanes)
    }

    pub fn read<'a>(mut self, array: impl Into<Option<&'a Array>>) -> Self {
        let array = array.into();
        self.reads.extend(array.cloned());
        self.view(array)
    }

    /// An array that the kernel writes, and may read too.
    pub fn write<'a>(mut self, array: impl Into<Option<&'a Array>>) -> Self {
        let array = array.into();
        self.writes.extend(array.cloned());
        self.view(array)
    }

    fn view(mut self, array: Option<&Array>) -> Self {
        if array.is_some_and(|array| !array.layout().start_offset().is_multiple_of(self.lanes)) {
            self.lanes = 1;
        }
        // Kernels index with 32 bits.
        self.overflows |= array.is_some_and(|array| array.extent() > i32::MAX as usize);
        let kind: u64 = match array.map(Array::dtype) {
            Some(DType::F32) => 0,
            Some(DType::BF16) => 1,
            _ => 2,
        };
        self.field(array.map_or(0, Array::address) as u64).field(kind)
    }

    pub fn field<T: Pod>(mut self, value: T) -> Self {
        self.arguments.resize(self.arguments.len().next_multiple_of(align_of::<T>()), 0);
        self.arguments.extend(bytemuck::bytes_of(&value));
        self
    }

    pub fn ints(self, values: impl IntoIterator<Item = usize>) -> Self {
        values.into_iter().fold(self, |mut launch, value| {
            launch.overflows |= value > i32::MAX as usize;
            launch.field(value as i32)
        })
    }

    pub fn flag(self, flag: bool) -> Self {
        self.field(i32::from(flag))
    }

    /// Ends a nested struct that holds arrays.
    pub fn padded(mut self) -> Self {
        self.arguments.resize(self.arguments.len().next_multiple_of(8), 0);
        self
    }

    pub fn grid(self, grid: Grid) -> Self {
        self.ints([grid.rows, grid.cols])
    }

    pub fn levels(self, grids: &[Grid]) -> Self {
        let cells = grids.iter().map(|grid| grid.cells()).sum();
        let slots = (0..crate::op::deformable::MAX_LEVELS).map(|level| grids.get(level));
        slots.fold(self.ints([grids.len(), cells]), |launch, grid| {
            launch.grid(*grid.unwrap_or(&Grid::new(0, 0)))
        })
    }

    /// A `Columns` over `matrix`, and the blocks that walk it, each thread over `min_rows` or more.
    pub fn columns(mut self, matrix: &Array, min_rows: usize) -> Self {
        let packs = matrix.width() / self.lanes;
        let side_by_side = packs.min(WARP);
        let across = packs.div_ceil(side_by_side);
        let down = matrix.rows().div_ceil(THREADS / side_by_side * min_rows);
        self.blocks = [down.min(BUSY_BLOCKS.div_ceil(across)), across, 1];
        self.ints([matrix.rows(), matrix.width(), side_by_side])
    }

    /// One thread for each of `count` things.
    pub fn threads(mut self, count: usize) -> Self {
        self.overflows |= count > i32::MAX as usize;
        self.blocks[0] = count.div_ceil(THREADS);
        self
    }

    /// One thread for each pack of the `count` elements.
    pub fn packs(self, count: usize) -> Self {
        let packs = count / self.lanes;
        self.threads(packs)
    }

    pub fn blocks(self, blocks: [usize; 3], threads: usize) -> Self {
        Self { blocks, threads, ..self }
    }

    pub fn on(self, gpu: &dyn Gpu) -> Result<()> {
        if self.overflows {
            return Err(Error::Unsupported(
                "an array has more than 2^31 elements, the limit on a GPU; lower the batch or the input size".into(),
            ));
        }
        if self.blocks.contains(&0) { Ok(()) } else { gpu.launch(self.padded()) }
    }
}
