//! ViT-Adapter's published sizes.

use std::array::from_fn;

use padcod_adapter::{AdapterConfig, STAGES};
use padcod_backbone::{Normalisation, TrunkConfig};
use padcod_heads::{Head, HeadConfig};
use serde::{Deserialize, Serialize};

use crate::{ModelConfig, Tuning};

/// A trunk size, with the adapter and the drop-path rate that ViT-Adapter gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Preset {
    /// 12 blocks of 192 channels.
    Tiny,
    /// 12 blocks of 384 channels.
    Small,
    /// 12 blocks of 768 channels.
    Base,
    /// 24 blocks of 1024 channels.
    Large,
}

struct Row {
    width: usize,
    depth: usize,
    position_grid: usize,
    adapter_heads: usize,
    /// The trunk's width over that of deformable attention.
    narrowing: usize,
    drop_path: f64,
}

impl Preset {
    const fn row(self) -> Row {
        let (width, depth, position_grid, adapter_heads, narrowing, drop_path) = match self {
            Self::Tiny => (192, 12, 14, 6, 1, 0.1),
            Self::Small => (384, 12, 14, 6, 1, 0.2),
            Self::Base => (768, 12, 14, 12, 2, 0.3),
            Self::Large => (1024, 24, 24, 16, 2, 0.4),
        };
        Row { width, depth, position_grid, adapter_heads, narrowing, drop_path }
    }

    /// The paper's model of this size: 512 pixels and a head of 512 channels.
    pub fn config(self) -> ModelConfig {
        let Row { width, depth, position_grid, .. } = self.row();
        let (heads, hidden) = (width / 64, 4 * width);
        ModelConfig::around(TrunkConfig {
            width,
            depth,
            heads,
            hidden,
            position_grid,
            layer_scale: true,
            norm_eps: 1e-6,
        })
    }

    fn nearest(width: usize) -> Self {
        let all = [Self::Tiny, Self::Small, Self::Base, Self::Large].into_iter();
        all.min_by_key(|preset| preset.row().width.abs_diff(width)).unwrap_or(Self::Tiny)
    }
}

impl ModelConfig {
    /// The paper's model around any trunk, with the adapter of the preset nearest in width.
    pub(crate) fn around(trunk: TrunkConfig) -> Self {
        let TrunkConfig { width, depth, norm_eps, .. } = trunk;
        let Row { adapter_heads: heads, narrowing, drop_path, .. } = Preset::nearest(width).row();
        let value_width = (width / narrowing).next_multiple_of(heads);
        Self {
            size: 512,
            normalisation: Normalisation::Imagenet,
            tuning: Tuning::Adapter,
            drop_path,
            trunk,
            stage_depths: from_fn(|stage| (stage + 1) * depth / STAGES - stage * depth / STAGES),
            adapter: AdapterConfig {
                width,
                stem: 64,
                heads,
                points: 4,
                value_width,
                hidden: width.div_ceil(4),
                norm_eps,
            },
            head: HeadConfig { kind: Head::UperNet, channels: 512, dropout: 0.1 },
        }
    }
}
