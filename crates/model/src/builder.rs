//! Composing a model around pretrained weights.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use padcod_backbone::{Backbone, Normalisation, Origin, Pretrained};
use padcod_heads::Head;
use padcod_ops::Engine;
use serde::{Deserialize, Serialize};

use crate::config::check_side;
use crate::network::BACKBONE;
use crate::{CodModel, ModelConfig, Result, Tuning};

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
    /// The pretrained weights.
    pub backbone: Backbone,
    /// What a local backbone file was pretrained with, if that is not ImageNet's.
    pub normalisation: Option<Normalisation>,
    /// The kind of head.
    pub head: Head,
    /// The head's width.
    pub head_channels: usize,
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
            backbone: Backbone::DeitSmall,
            normalisation: None,
            head: Head::UperNet,
            head_channels: 64,
            size: 256,
            tuning: Tuning::Adapter,
            drop_path: DropPath::Rate(0.0),
        }
    }
}

/// Builds a [`CodModel`] with a pretrained trunk and a fresh adapter and head.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelBuilder {
    options: ModelOptions,
    seed: u64,
    dtype: Option<DType>,
}

impl ModelBuilder {
    /// Takes all choices at once, as a recipe has them.
    pub fn options(self, options: ModelOptions) -> Self {
        Self { options, ..self }
    }

    /// The pretrained weights: a named set, or a local file.
    pub fn backbone(mut self, backbone: Backbone) -> Self {
        self.options.backbone = backbone;
        self
    }

    /// What a local backbone file was pretrained with, if that is not ImageNet's.
    pub fn normalisation(mut self, normalisation: Normalisation) -> Self {
        self.options.normalisation = Some(normalisation);
        self
    }

    /// The kind of head.
    pub fn head(mut self, head: Head) -> Self {
        self.options.head = head;
        self
    }

    /// The head's width. The paper has 512.
    pub fn head_channels(mut self, channels: usize) -> Self {
        self.options.head_channels = channels;
        self
    }

    /// The side of the square to which photos are resized; a multiple of 32. The paper has 512.
    pub fn size(mut self, size: usize) -> Self {
        self.options.size = size;
        self
    }

    /// Which weights training changes.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.options.tuning = tuning;
        self
    }

    /// How often training drops residual branches.
    pub fn drop_path(mut self, drop_path: DropPath) -> Self {
        self.options.drop_path = drop_path;
        self
    }

    /// The seed of the adapter's and the head's first weights.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The type of products and activations. By default, the fastest that the device has.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Reads the backbone, after fetching it if need be, and puts the model on `device`.
    pub fn build(self, device: &Device) -> Result<CodModel> {
        let options = self.options;
        check_side(options.size)?;
        let engine = Engine::with_dtype_or_fastest(device, self.dtype)?;
        let Pretrained { config, normalisation, origin, tensors } =
            Pretrained::load(&options.backbone)?;

        let mut config = ModelConfig::around(config);
        config.size = options.size;
        config.normalisation = options.normalisation.unwrap_or(normalisation);
        config.tuning = options.tuning;
        // ViT-Adapter gives every block gains that start at one. Frozen, they would do nothing.
        config.trunk.layer_scale |= options.tuning == Tuning::Full;
        (config.head.kind, config.head.channels) = (options.head, options.head_channels);
        if let DropPath::Rate(rate) = options.drop_path {
            config.drop_path = rate;
        }
        let mut model =
            CodModel::new(config, under_backbone(tensors).collect(), self.seed, &engine)?;
        model.origin = Some(origin);
        Ok(model)
    }
}

impl CodModel {
    /// The options that build this model, as its run records them.
    pub fn options(&self) -> ModelOptions {
        let ModelConfig { size, normalisation, tuning, drop_path, head, .. } = self.config.clone();
        let backbone = match self.origin.clone() {
            Some(Origin { copy: Some(path), .. }) => Backbone::File(path),
            Some(origin) => origin.backbone,
            None => Backbone::File("./no pretrained weights".into()),
        };
        ModelOptions {
            normalisation: (backbone.normalisation() != Some(normalisation))
                .then_some(normalisation),
            backbone,
            head: head.kind,
            head_channels: head.channels,
            size,
            tuning,
            drop_path: DropPath::Rate(drop_path),
        }
    }
}

/// A trunk's tensors under the model's keys.
pub(crate) fn under_backbone(
    tensors: HashMap<String, Tensor>,
) -> impl Iterator<Item = (String, Tensor)> {
    tensors.into_iter().map(|(key, tensor)| (format!("{BACKBONE}.{key}"), tensor))
}
