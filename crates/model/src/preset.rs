//! ViT-Adapter's published sizes, around each family's trunks.

use std::array::from_fn;

use padcod_adapter::{AdapterConfig, STAGES};
use padcod_backbone::{Family, Normalisation, STRIDE, TrunkConfig};
use padcod_heads::{Head, HeadConfig};
use padcod_ops::Grid;
use serde::{Deserialize, Serialize};

use crate::{ModelConfig, Tuning};

/// A published trunk's shape, with the adapter and the drop-path rate that ViT-Adapter gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Preset {
    /// A ViT of 12 blocks of 192 channels.
    Tiny,
    /// A ViT of 12 blocks of 384 channels.
    Small,
    /// A ViT of 12 blocks of 768 channels.
    Base,
    /// A ViT of 24 blocks of 1024 channels.
    Large,
    /// BEiT-B.
    BeitBase,
    /// BEiT-L, with a head of 1024 channels.
    BeitLarge,
    /// Uni-Perceiver-B.
    #[serde(rename = "uniperceiver-base")]
    UniPerceiverBase,
    /// Uni-Perceiver-L: the paper's main model.
    #[serde(rename = "uniperceiver-large")]
    UniPerceiverLarge,
    /// DINOv2-S, with registers.
    Dinov2Small,
    /// DINOv2-B, with registers.
    Dinov2Base,
    /// DINOv2-L, with registers.
    Dinov2Large,
    /// DINOv3-S.
    Dinov3Small,
    /// DINOv3-B.
    Dinov3Base,
    /// DINOv3-L.
    Dinov3Large,
}

struct Size {
    width: usize,
    depth: usize,
    adapter_heads: usize,
    /// The trunk's width over that of deformable attention.
    narrowing: usize,
    drop_path: f64,
}

const TINY: Size = Size { width: 192, depth: 12, adapter_heads: 6, narrowing: 1, drop_path: 0.1 };
const SMALL: Size = Size { width: 384, drop_path: 0.2, ..TINY };
const BASE: Size = Size { width: 768, depth: 12, adapter_heads: 12, narrowing: 2, drop_path: 0.3 };
const LARGE: Size =
    Size { width: 1024, depth: 24, adapter_heads: 16, narrowing: 2, drop_path: 0.4 };

impl Preset {
    /// The paper's model of this size, at 512 pixels with an UperNet head.
    pub fn config(self) -> ModelConfig {
        self.config_at(512)
    }

    /// The same for another side of the input.
    pub fn config_at(self, size: usize) -> ModelConfig {
        let (family, Size { width, depth, .. }) = match self {
            Self::Tiny => (Family::Vit, TINY),
            Self::Small => (Family::Vit, SMALL),
            Self::Base => (Family::Vit, BASE),
            Self::Large => (Family::Vit, LARGE),
            Self::BeitBase => (Family::Beit, BASE),
            Self::BeitLarge => (Family::Beit, LARGE),
            Self::UniPerceiverBase => (Family::UniPerceiver, BASE),
            Self::UniPerceiverLarge => (Family::UniPerceiver, LARGE),
            Self::Dinov2Small => (Family::Dinov2, SMALL),
            Self::Dinov2Base => (Family::Dinov2, BASE),
            Self::Dinov2Large => (Family::Dinov2, LARGE),
            Self::Dinov3Small => (Family::Dinov3, SMALL),
            Self::Dinov3Base => (Family::Dinov3, BASE),
            Self::Dinov3Large => (Family::Dinov3, LARGE),
        };
        let mut config =
            ModelConfig { size, ..ModelConfig::around(TrunkConfig::of(family, width, depth)) };
        if self == Self::Large {
            config.trunk.position_grid = Grid::new(24, 24);
        } else if family == Family::Beit {
            config.trunk.position_grid = Grid::new(size, size).strided(STRIDE);
        }
        if self == Self::BeitLarge {
            config.head.channels = 1024;
        }
        config
    }
}

impl ModelConfig {
    /// The paper's model around any trunk, with the adapter of the preset nearest in width.
    pub fn around(trunk: TrunkConfig) -> Self {
        let TrunkConfig { family, width, depth, .. } = trunk;
        let nearest =
            [TINY, SMALL, BASE, LARGE].into_iter().min_by_key(|size| size.width.abs_diff(width));
        let Size { adapter_heads: heads, narrowing, drop_path, .. } = nearest.unwrap_or(TINY);
        let is_beit = family == Family::Beit;
        Self {
            size: 512,
            normalisation: Normalisation::Imagenet,
            tuning: Tuning::Adapter,
            drop_path: if is_beit { drop_path.min(0.3) } else { drop_path },
            trunk,
            stage_depths: from_fn(|stage| (stage + 1) * depth / STAGES - stage * depth / STAGES),
            adapter: AdapterConfig {
                width,
                stem: 64,
                heads,
                points: 4,
                value_width: (width / narrowing).next_multiple_of(heads),
                hidden: width.div_ceil(4),
                norm_eps: family.norm_eps(),
                injectors: true,
                first_gate: if is_beit { 1e-6 } else { 0.0 },
            },
            head: HeadConfig::of(Head::UperNet),
        }
    }
}
