//! The transformer, offered in stages so that an adapter can step in between them. It has no final
//! norm.

use std::ops::Range;
use std::sync::Arc;

use padcod_ops::{Context, Grid, ParamBuilder, Result, Value, concat};

use crate::TrunkConfig;
use crate::block::Block;
use crate::embedding::Embedding;

/// Pixels of the image from one patch to the next.
pub const STRIDE: usize = 16;

/// A batch between two stages.
pub struct Tokens {
    /// (batch, cells, width): all that an adapter sees.
    pub patches: Value,
    /// The class and register tokens, if the trunk has any.
    pub(crate) leading: Option<Value>,
    pub(crate) grid: Grid,
}

/// An embedding and transformer blocks.
pub struct Trunk {
    embedding: Embedding,
    blocks: Vec<Arc<Block>>,
    window: Option<usize>,
}

impl Trunk {
    /// Declares a trunk. Its blocks' drop-path rates rise evenly from zero to `drop_path`.
    pub fn new(config: &TrunkConfig, drop_path: f32, vb: &ParamBuilder) -> Self {
        let block = |index: usize| {
            let rate = drop_path * index as f32 / (config.depth.max(2) - 1) as f32;
            let vb = vb.pp(config.family.traits().keys.blocks).pp(index);
            Arc::new(Block::new(config, rate, &vb.at_depth(config.depth - index)))
        };
        Self {
            embedding: Embedding::new(config, &vb.at_depth(config.depth + 1)),
            blocks: (0..config.depth).map(block).collect(),
            window: Some(config.window).filter(|&side| side > 0),
        }
    }

    /// An image (batch, height, width, 3) to its tokens.
    pub fn embed(&self, cx: &Context, image: &Value) -> Result<Tokens> {
        self.embedding.forward(cx, image)
    }

    /// Runs those of the blocks that lie in `range`. The last of them attends to the whole image,
    /// even if the others have windows.
    pub fn run_blocks(&self, cx: &Context, range: Range<usize>, tokens: Tokens) -> Result<Tokens> {
        let Tokens { patches, leading, grid } = tokens;
        let mut xs = match &leading {
            Some(leading) => concat(cx, [leading, &patches], 1)?,
            None => patches,
        };
        for (index, block) in self.blocks.iter().enumerate().take(range.end).skip(range.start) {
            let (block, window) = (block.clone(), self.window.filter(|_| index + 1 < range.end));
            xs = cx.segment([xs], move |cx, [xs]| block.forward(cx, xs, grid, window))?;
        }
        Ok(match leading.map(|leading| leading.dims()[1]) {
            Some(count) => Tokens {
                patches: xs.narrow(1, count, grid.cells())?.dense(cx)?,
                leading: Some(xs.narrow(1, 0, count)?.dense(cx)?),
                grid,
            },
            None => Tokens { patches: xs, leading: None, grid },
        })
    }
}
