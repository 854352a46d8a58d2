//! The choices that make a model.

use std::path::PathBuf;

use padcod_backbone::{Backbone, Normalisation, Origin};
use padcod_heads::Head;
use serde::{Deserialize, Serialize};

use crate::{CodModel, ModelConfig, Tuning};

/// How often training drops residual branches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "a rate such as 0.1, or \"preset\"")]
pub enum DropPath {
    /// As ViT-Adapter does for a trunk of this size: from 0.1 for tiny to 0.4 for large.
    Preset,
    /// At this rate in the last block.
    #[serde(untagged)]
    Rate(f64),
}

/// The choices that make a model: a recipe's `[model]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelOptions {
    /// A trained model whose adapter and head this one [starts from](Self::starting_from).
    pub init: Option<PathBuf>,
    /// The pretrained weights.
    pub backbone: Backbone,
    /// What they were pretrained with, where their file does not say.
    pub normalisation: Option<Normalisation>,
    /// Their attention heads, where their file does not say and these are not 64 channels wide.
    pub attention_heads: Option<usize>,
    /// The side, in patches, of the windows to which most blocks confine attention; 0 for none.
    pub window: usize,
    /// Whether the adapter writes to the trunk's tokens. If not, a frozen trunk needs no backward pass.
    pub injectors: bool,
    /// The kind of head.
    pub head: Head,
    /// The head's width.
    pub head_channels: usize,
    /// Whether training also scores a small head on the map at stride 16.
    pub auxiliary: bool,
    /// The side of the square to which photos are resized; a multiple of 32.
    pub size: usize,
    /// Which weights training changes.
    pub tuning: Tuning,
    /// How often training drops residual branches.
    pub drop_path: DropPath,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self {
            init: None,
            backbone: Backbone::Dinov2Small,
            normalisation: None,
            attention_heads: None,
            window: 0,
            injectors: true,
            head: Head::UperNet,
            head_channels: 64,
            auxiliary: false,
            size: 256,
            tuning: Tuning::Adapter,
            drop_path: DropPath::Rate(0.0),
        }
    }
}

impl ModelOptions {
    /// The options that build `config` around the weights of `backbone`.
    pub(crate) fn of(config: &ModelConfig, backbone: Backbone) -> Self {
        let ModelConfig { size, normalisation, tuning, drop_path, trunk, adapter, head, .. } =
            config;
        let named = backbone.weight_set().map(|set| set.normalisation);
        Self {
            init: None,
            backbone,
            normalisation: Some(*normalisation).filter(|&own| named != Some(own)),
            attention_heads: Some(trunk.heads).filter(|heads| 64 * heads != trunk.width),
            window: trunk.window,
            injectors: adapter.injectors,
            head: head.kind,
            head_channels: head.channels,
            auxiliary: head.auxiliary,
            size: *size,
            tuning: *tuning,
            drop_path: DropPath::Rate(*drop_path),
        }
    }
}

impl CodModel {
    /// The options that build this model, as its run records them.
    pub fn options(&self) -> ModelOptions {
        let backbone = match self.origin.clone() {
            Some(Origin { copy: Some(path), .. }) => Backbone::File(path),
            Some(origin) => origin.backbone,
            None => Backbone::File("./no pretrained weights".into()),
        };
        ModelOptions { init: self.init.clone(), ..ModelOptions::of(&self.config, backbone) }
    }
}
