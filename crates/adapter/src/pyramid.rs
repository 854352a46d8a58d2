//! The adapter's state between stages.

use padcod_ops::{Grid, Result, Value};

/// The one of the pyramid's grids that the transformer's patches have: that of stride 16.
pub(crate) const PATCH_LEVEL: usize = 1;

/// The adapter's features of one batch.
pub struct Pyramid {
    /// The stem's map at stride 4, which sits out the exchange.
    pub(crate) finest: Value,
    /// (batch, cells, width): the maps at strides 8, 16 and 32, one after another.
    pub(crate) tokens: Value,
    pub(crate) grids: [Grid; 3],
}

impl Pyramid {
    /// One of the three maps in `tokens`.
    pub(crate) fn level(&self, level: usize) -> Result<Value> {
        let start = self.grids[..level].iter().map(|grid| grid.cells()).sum();
        self.tokens.narrow(1, start, self.grids[level].cells())?.to_map(self.grids[level])
    }
}
