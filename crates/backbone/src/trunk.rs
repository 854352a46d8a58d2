//! The plain vision transformer (<https://arxiv.org/abs/2010.11929>), offered in stages so that an
//! adapter can step in between them. It has no class token and no final norm.

use std::ops::Range;

use padcod_ops::{
    Context, Grid, Init, Param, ParamBuilder, PatchEmbedding, Result, Value, add, resize_bicubic,
};
use serde::{Deserialize, Serialize};

use crate::block::Block;

/// The side of a patch, in pixels.
pub const PATCH: usize = 16;

/// The shape of a trunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrunkConfig {
    /// Channels of a token.
    pub width: usize,
    /// The number of blocks.
    pub depth: usize,
    /// Attention heads in a block.
    pub heads: usize,
    /// Channels inside a block's MLP.
    pub hidden: usize,
    /// The side of the patch grid for which positions are stored.
    pub position_grid: usize,
    /// Whether each residual branch has a learnt gain for each channel.
    pub layer_scale: bool,
    /// The epsilon of every layer norm.
    pub norm_eps: f32,
}

/// Patch embedding, positions and transformer blocks.
pub struct Trunk {
    patches: PatchEmbedding,
    positions: Param,
    position_grid: Grid,
    blocks: Vec<Block>,
}

impl Trunk {
    /// Declares a trunk. Its blocks' drop-path rates rise evenly from zero to `drop_path`.
    pub fn new(config: &TrunkConfig, drop_path: f32, vb: &ParamBuilder) -> Self {
        let position_grid = Grid::new(config.position_grid, config.position_grid);
        let rate = |block: usize| drop_path * block as f32 / (config.depth.max(2) - 1) as f32;
        let block = |index| Block::new(config, rate(index), &vb.pp("blocks").pp(index));
        Self {
            patches: PatchEmbedding::new(3, config.width, PATCH, &vb.pp("patch_embed.proj")),
            positions: vb.param(
                "pos_embed",
                &[1, 1 + position_grid.cells(), config.width],
                Init::Normal(0.02),
            ),
            position_grid,
            blocks: (0..config.depth).map(block).collect(),
        }
    }

    /// An image (batch, height, width, 3) to its tokens (batch, patches, width).
    pub fn embed(&self, cx: &Context, image: &Value) -> Result<Value> {
        let grid = image.grid()?.strided(PATCH);
        let positions =
            cx.derived(&format!("positions on {grid:?}"), &[&self.positions], || {
                // Row 0 was the class token's.
                let stored = self.positions.narrow(1, 1, self.position_grid.cells())?;
                resize_bicubic(cx, &stored.to_map(self.position_grid)?, grid)?.to_tokens()
            })?;
        add(cx, &self.patches.forward(cx, image)?, &positions)
    }

    /// Runs those of the blocks that lie in `range` on tokens (batch, patches, width).
    pub fn run_blocks(&self, cx: &Context, range: Range<usize>, tokens: Value) -> Result<Value> {
        let mut blocks = self.blocks.iter().take(range.end).skip(range.start);
        blocks.try_fold(tokens, |tokens, block| block.forward(cx, tokens))
    }
}
