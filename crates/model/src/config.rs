//! Everything that fixes a model's shapes and arithmetic.

use padcod_adapter::{AdapterConfig, STAGES};
use padcod_backbone::{Normalisation, TrunkConfig};
use padcod_heads::HeadConfig;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The largest input side, in pixels.
pub const MAX_SIZE: usize = 4096;
/// The pyramid's coarsest stride, which must divide an input's sides.
pub const SIZE_STEP: usize = 32;

/// Which weights training changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tuning {
    /// The adapter and the head. The trunk is frozen.
    #[default]
    Adapter,
    /// The trunk too.
    Full,
}

impl std::fmt::Display for Tuning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A model's whole configuration, as its file stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelConfig {
    /// The side of the square to which photos are resized.
    pub size: usize,
    /// How pixels are standardised.
    pub normalisation: Normalisation,
    /// Which weights training changes.
    pub tuning: Tuning,
    /// The rate at which training drops the last block's residual branches, and the extractors'.
    pub drop_path: f64,
    /// The trunk's shape.
    pub trunk: TrunkConfig,
    /// The trunk's blocks in each of the adapter's stages.
    pub stage_depths: [usize; STAGES],
    /// The adapter's shape.
    pub adapter: AdapterConfig,
    /// The head's kind and size.
    pub head: HeadConfig,
}

impl ModelConfig {
    /// Checks that each number is within its limit, and that they fit together.
    pub fn validate(&self) -> Result<()> {
        let Self { trunk, adapter, head, .. } = self;
        check_side(self.size)?;
        let counts = [
            ("the trunk's width", trunk.width, 8192),
            ("the trunk's depth", trunk.depth, 256),
            ("the trunk's heads", trunk.heads, trunk.width),
            ("the trunk's hidden width", trunk.hidden, 32768),
            ("the patch's side", trunk.patch, 64),
            ("the position grid's rows", trunk.position_grid.rows, 256),
            ("the position grid's columns", trunk.position_grid.cols, 256),
            ("the number of registers", trunk.registers.max(1), 64),
            ("the window's side", trunk.window.max(1), 64),
            ("stem_channels", adapter.stem, 1024),
            ("the adapter's heads", adapter.heads, 256),
            ("the adapter's points", adapter.points, 8),
            ("exchange_channels", adapter.value_width, 8192),
            ("the adapter's hidden width", adapter.hidden, 8192),
            ("the head's channels", head.channels, 4096),
        ];
        for (name, count, limit) in counts {
            require((1..=limit).contains(&count), || {
                format!("{name} must be from 1 to {limit}, not {count}")
            })?;
        }
        for (name, rate) in [
            ("the drop-path rate", self.drop_path),
            ("the head's dropout", head.dropout.into()),
            ("the adapter's epsilon", adapter.norm_eps.into()),
        ] {
            require((0.0..1.0).contains(&rate), || {
                format!("{name} must be at least 0 and below 1, not {rate}")
            })?;
        }
        let staged =
            self.stage_depths.iter().fold(0, |sum: usize, &depth| sum.saturating_add(depth));
        require(staged == trunk.depth && adapter.width == trunk.width, || {
            "the adapter must have the trunk's width, and its stages all the trunk's blocks".into()
        })?;
        let (mean, deviation) = self.normalisation.mean_and_deviation();
        let is_sound = mean.iter().all(|mean| (0.0..=1.0).contains(mean))
            && deviation.iter().all(|deviation| (1e-3..=10.0).contains(deviation));
        require(is_sound, || {
            format!("the normalisation {} is not one for pixels from 0 to 1", self.normalisation)
        })?;
        require(trunk.window == 0 || !trunk.family.has_relative_positions(), || {
            "BEiT cannot attend in windows, since its relative positions span the whole image"
                .into()
        })?;
        // Rotary positions turn pairs of channels, half of them for each axis.
        let unit = if trunk.family.has_rotary_positions() { 4 } else { 1 };
        require(trunk.width.is_multiple_of(unit * trunk.heads), || {
            format!(
                "this {} of {} channels cannot have {} attention heads",
                trunk.family, trunk.width, trunk.heads
            )
        })?;
        require(adapter.value_width.is_multiple_of(adapter.heads), || {
            format!("exchange_channels must be a multiple of the adapter's {} heads", adapter.heads)
        })
    }
}

/// Checks one side of an input.
pub(crate) fn check_side(side: usize) -> Result<()> {
    let nearest = (side.min(MAX_SIZE) + SIZE_STEP / 2).max(SIZE_STEP) / SIZE_STEP * SIZE_STEP;
    require(side == nearest, || {
        format!(
            "the size must be a multiple of {SIZE_STEP} up to {MAX_SIZE}, not {side}; the nearest is {nearest}"
        )
    })
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Setting(otherwise())) }
}
