//! The families of trunks. One network serves them all; a family is a row of its settings and keys.

use padcod_ops::Filter;
use serde::{Deserialize, Serialize};

/// A way to build a plain vision transformer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Family {
    /// ViT, as DeiT and AugReg trained it (<https://arxiv.org/abs/2010.11929>).
    Vit,
    /// BEiT (<https://arxiv.org/abs/2106.08254>).
    Beit,
    /// Uni-Perceiver (<https://arxiv.org/abs/2112.01522>).
    UniPerceiver,
    /// DINOv2 (<https://arxiv.org/abs/2304.07193>).
    Dinov2,
    /// DINOv3 (<https://arxiv.org/abs/2508.10104>).
    Dinov3,
}

/// How a token learns its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Positions {
    /// From a table that is added to the patches, after resampling with this filter.
    Absolute(Filter),
    /// From a score for each offset, in each block.
    Relative,
    /// By turning queries and keys.
    Rotary,
}

pub(crate) struct Traits {
    pub name: &'static str,
    pub positions: Positions,
    /// Whether the class token runs through the blocks. ViT-Adapter drops a ViT's.
    pub class_token: bool,
    /// Whether queries and values have a bias each and keys none, rather than one for all.
    pub split_bias: bool,
    pub norm_eps: f32,
    pub keys: Keys,
}

pub(crate) struct Keys {
    pub patches: &'static str,
    pub positions: &'static str,
    pub blocks: &'static str,
    pub qkv: &'static str,
    pub proj: &'static str,
    pub mlp: [&'static str; 2],
    pub gains: [&'static str; 2],
}

const VIT: Traits = Traits {
    name: "ViT",
    positions: Positions::Absolute(Filter::Bicubic),
    class_token: false,
    split_bias: false,
    norm_eps: 1e-6,
    keys: Keys {
        patches: "patch_embed.proj",
        positions: "pos_embed",
        blocks: "blocks",
        qkv: "attn.qkv",
        proj: "attn.proj",
        mlp: ["mlp.fc1", "mlp.fc2"],
        gains: ["gamma1", "gamma2"],
    },
};

const BEIT: Traits = Traits {
    name: "BEiT",
    positions: Positions::Relative,
    class_token: true,
    split_bias: true,
    keys: Keys { gains: ["gamma_1", "gamma_2"], ..VIT.keys },
    ..VIT
};

const UNI_PERCEIVER: Traits = Traits {
    name: "Uni-Perceiver",
    norm_eps: 1e-5,
    keys: Keys {
        patches: "visual_embed.patch_embed.proj",
        positions: "visual_embed.patch_embed.spatial_pos_embed.weight",
        blocks: "layers",
        qkv: "self_attn.in_proj",
        proj: "self_attn.out_proj",
        mlp: ["linear1", "linear2"],
        gains: BEIT.keys.gains,
    },
    ..VIT
};

const DINOV2: Traits = Traits {
    name: "DINOv2",
    positions: Positions::Absolute(Filter::SmoothBicubic),
    class_token: true,
    keys: Keys { gains: ["ls1.gamma", "ls2.gamma"], ..VIT.keys },
    ..VIT
};

const DINOV3: Traits =
    Traits { name: "DINOv3", positions: Positions::Rotary, norm_eps: 1e-5, ..BEIT };

/// The key of a block's relative positions.
pub(crate) const OFFSET_TABLE: &str = "attn.relative_position_bias_table";

impl Family {
    pub(crate) const fn traits(self) -> &'static Traits {
        match self {
            Self::Vit => &VIT,
            Self::Beit => &BEIT,
            Self::UniPerceiver => &UNI_PERCEIVER,
            Self::Dinov2 => &DINOV2,
            Self::Dinov3 => &DINOV3,
        }
    }

    /// Whether each block has a table of scores for all offsets in the image, and for each head.
    pub const fn has_relative_positions(self) -> bool {
        matches!(self.traits().positions, Positions::Relative)
    }

    /// Whether queries and keys are turned by their place.
    pub const fn has_rotary_positions(self) -> bool {
        matches!(self.traits().positions, Positions::Rotary)
    }

    /// The epsilon of its layer norms.
    pub const fn norm_eps(self) -> f32 {
        self.traits().norm_eps
    }
}

impl std::fmt::Display for Family {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.traits().name)
    }
}
