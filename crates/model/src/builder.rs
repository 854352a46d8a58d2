//! Composing a model around pretrained weights.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use padcod_backbone::{Backbone, Normalisation, Pretrained, STRIDE, TrunkConfig};
use padcod_heads::{CustomHead, Head};
use padcod_ops::{Engine, Grid};

use crate::bundled::lasting_path;
use crate::network::BACKBONE;
use crate::start::Start;
use crate::{CodModel, DropPath, Error, ModelOptions, Result, Tuning};

/// Builds a [`CodModel`] with a pretrained trunk and a fresh adapter and head.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelBuilder {
    options: ModelOptions,
    custom_head: Option<CustomHead>,
    seed: u64,
    dtype: Option<DType>,
}

impl ModelBuilder {
    /// Takes all choices at once, as a recipe has them.
    pub fn options(self, options: ModelOptions) -> Self {
        Self { options, ..self }
    }

    /// [Starts from](ModelOptions::starting_from) a trained model. Later calls change what it set.
    pub fn init(self, path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { options: self.options.starting_from(path)?, ..self })
    }

    /// The pretrained weights: a named set, or a local file.
    pub fn backbone(mut self, backbone: Backbone) -> Self {
        self.options.backbone = backbone;
        self
    }

    /// What the backbone was pretrained with, where its file does not say.
    pub fn normalisation(mut self, normalisation: Normalisation) -> Self {
        self.options.normalisation = Some(normalisation);
        self
    }

    /// The backbone's attention heads, where its file does not say and they are not 64 channels wide.
    pub fn attention_heads(mut self, heads: usize) -> Self {
        self.options.attention_heads = Some(heads);
        self
    }

    /// Confines most blocks' attention to windows of this many patches a side; 0 for none.
    pub fn window(mut self, side: usize) -> Self {
        self.options.window = side;
        self
    }

    /// Whether the adapter writes to the trunk's tokens. If not, a frozen trunk needs no backward pass.
    pub fn injectors(mut self, injectors: bool) -> Self {
        self.options.injectors = injectors;
        self
    }

    /// The channels of the adapter's stem, and inside its attention. Fewer make a smaller, faster model.
    pub fn adapter_channels(mut self, stem: usize, exchange: usize) -> Self {
        (self.options.stem_channels, self.options.exchange_channels) = (stem, Some(exchange));
        self
    }

    /// Whether training also scores a small head on the map at stride 16.
    pub fn auxiliary(mut self, auxiliary: bool) -> Self {
        self.options.auxiliary = auxiliary;
        self
    }

    /// A head of your own. Loading the model needs it [again](crate::LoadOptions::head).
    pub fn custom_head(self, head: CustomHead) -> Self {
        Self { custom_head: Some(head), ..self }.head(Head::Custom)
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

    /// The precision of products. By default, the fastest that the device has.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Reads the backbone, after fetching it if need be, and puts the model on `device`.
    pub fn build(self, device: &Device) -> Result<CodModel> {
        let options = &self.options;
        options.validate()?;
        let engine = Engine::with_dtype_or_fastest(device, self.dtype)?;
        let mut pretrained = Pretrained::load(&options.backbone)?;
        let start = options.init.as_deref().map(Start::open).transpose()?;
        start.iter().for_each(|start| start.describe(&mut pretrained));
        let TrunkConfig { family, heads, .. } = pretrained.config;
        if family.has_relative_positions()
            && options.attention_heads.is_some_and(|given| given != heads)
        {
            return Err(Error::Setting(format!(
                "this BEiT's file says that it has {heads} attention heads"
            )));
        }
        if options.tuning == Tuning::Full {
            pretrained.store_offsets_for(Grid::new(options.size, options.size).strided(STRIDE))?;
        }
        let mut config = options.config(pretrained.config, pretrained.normalisation);
        config.head.custom = self.custom_head;
        let (mut tensors, fresh) = match &start {
            Some(start) => {
                start.shape_adapter(&mut config).and_then(|()| start.tensors(&config))?
            }
            None => Default::default(),
        };
        tensors.extend(under_backbone(pretrained.tensors));

        let mut model = CodModel::new(config, tensors, self.seed, &engine)?;
        model.origin = Some(pretrained.origin);
        model.init = options.init.as_deref().map(lasting_path);
        model.not_from_init = fresh;
        Ok(model)
    }
}

/// A trunk's tensors under the model's keys.
pub(crate) fn under_backbone(
    tensors: HashMap<String, Tensor>,
) -> impl Iterator<Item = (String, Tensor)> {
    tensors.into_iter().map(|(key, tensor)| (format!("{BACKBONE}.{key}"), tensor))
}
