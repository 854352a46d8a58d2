//! The adapter's state between stages.

use padcod_ops::{Grid, Result, Value};

/// The adapter's features of one batch.
pub struct Pyramid {
    /// The map at stride 4, which sits out the exchange.
    pub(crate) finest: Value,
    /// (batch, cells, width): the maps at strides 8, 16 and 32, one after another.
    pub(crate) tokens: Value,
    pub(crate) grids: [Grid; 3],
}

impl Pyramid {
    /// The grid of the transformer's patches, which is that of stride 16.
    pub(crate) fn patch_grid(&self) -> Grid {
        self.grids[1]
    }

    /// One of the three maps in `tokens`.
    pub(crate) fn level(&self, level: usize) -> Result<Value> {
        let start = self.grids[..level].iter().map(|grid| grid.cells()).sum();
        self.tokens.narrow(1, start, self.grids[level].cells())?.to_map(self.grids[level])
    }
}
