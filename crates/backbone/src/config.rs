//! The shape of a trunk, and how its tensors give it away.

use padcod_ops::Grid;
use serde::{Deserialize, Serialize};

use crate::family::{OFFSET_TABLE, Positions};
use crate::{Family, Tensors};

/// The shape of a trunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrunkConfig {
    /// How it is built.
    pub family: Family,
    /// Channels of a token.
    pub width: usize,
    /// The number of blocks.
    pub depth: usize,
    /// Attention heads in a block.
    pub heads: usize,
    /// Channels inside a block's MLP.
    pub hidden: usize,
    /// The side of a patch. The image is resized so that patches lie 16 of its pixels apart.
    pub patch: usize,
    /// The patch grid for which positions are stored. Rotary positions store nothing.
    pub position_grid: Grid,
    /// Register tokens, which follow the class token.
    pub registers: usize,
    /// Whether the product that makes queries, keys and values has a bias.
    pub qkv_bias: bool,
    /// Whether each residual branch has a learnt gain for each channel.
    pub layer_scale: bool,
    /// The side of the windows, in patches, to which all but the last block of a stage confine their
    /// attention; 0 for none.
    pub window: usize,
}

impl TrunkConfig {
    /// A trunk as its family publishes them, with heads of 64 channels; DINOs have registers.
    pub fn of(family: Family, width: usize, depth: usize) -> Self {
        let (patch, side, registers) = match family {
            Family::Dinov2 => (14, 37, 4),
            Family::Dinov3 => (16, 1, 4),
            _ => (16, 14, 0),
        };
        Self {
            family,
            width,
            depth,
            heads: (width / 64).max(1),
            hidden: 4 * width,
            patch,
            position_grid: Grid::new(side, side),
            registers,
            qkv_bias: family != Family::Dinov3,
            layer_scale: true,
            window: 0,
        }
    }

    /// Rows of the position table ahead of the patches'. One was, or is, the class token's.
    pub(crate) fn class_rows(&self) -> usize {
        usize::from(self.family != Family::UniPerceiver && self.registers == 0)
    }

    /// The shape of `tensors`, which have the keys of `family`; or why they have none.
    pub(crate) fn infer(family: Family, tensors: &Tensors) -> Result<Self, String> {
        let (traits, keys) = (family.traits(), &family.traits().keys);
        let in_block = |index: usize, key: &str| format!("{}.{index}.{key}", keys.blocks);
        let has = |key: &str| tensors.contains_key(&in_block(0, key));
        let from_end = |key: &str, axis: usize| {
            let dims = tensors.get(key).ok_or(format!("it has no `{key}`"))?.dims();
            dims.iter().nth_back(axis).copied().ok_or(format!("`{key}` is {dims:?}"))
        };
        let patches = format!("{}.weight", keys.patches);
        let blocks =
            (0..).take_while(|&index| tensors.contains_key(&in_block(index, "norm1.weight")));
        let mut config = Self {
            hidden: from_end(&in_block(0, &format!("{}.weight", keys.mlp[0])), 1)?,
            patch: from_end(&patches, 0)?,
            registers: from_end("reg_token", 1).unwrap_or(0),
            qkv_bias: has(&format!("{}.bias", keys.qkv))
                || has("attn.q_bias")
                || family == Family::Beit,
            layer_scale: has(keys.gains[0]),
            ..Self::of(family, from_end(&patches, 3)?, blocks.count())
        };
        let side = match traits.positions {
            Positions::Absolute(_) => {
                from_end(keys.positions, 1)?.saturating_sub(config.class_rows()).isqrt()
            }
            Positions::Relative => {
                config.heads = from_end(&in_block(0, OFFSET_TABLE), 0)?;
                from_end(&in_block(0, OFFSET_TABLE), 1)?.saturating_sub(3).isqrt().div_ceil(2)
            }
            Positions::Rotary => 1,
        };
        config.position_grid = Grid::new(side, side);
        Ok(config)
    }
}
