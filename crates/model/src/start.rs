//! Starting from a trained adapter and head: a padcod model's, or a ViT-Adapter checkpoint's.

use std::collections::HashMap;
use std::path::Path;

use candle_core::Tensor;
use padcod_backbone::{Backbone, METADATA_KEY, Origin, Pretrained};
use padcod_heads::Head;
use padcod_ops::{Declaration, TensorFile};

use crate::bundled::{lasting_path, open_model};
use crate::file::Description;
use crate::{AdapterConfig, CodModel, Error, ModelConfig, ModelOptions, Result};

const CLASSIFIER: &str = "decode_head.conv_seg.weight";

impl ModelOptions {
    /// These options with the backbone, the head and the sizes of the trained model in `path`, and
    /// with that as [`init`](Self::init). How it is tuned stays as it is here.
    ///
    /// The file is a padcod model, or a ViT-Adapter checkpoint with an UperNet head. If it holds its
    /// trunk, the file is also the backbone.
    pub fn starting_from(self, path: impl AsRef<Path>) -> Result<Self> {
        let start = Start::open(path.as_ref())?;
        let path = lasting_path(path.as_ref());
        let itself = Backbone::File(path.clone());
        let theirs = match &start.description {
            Some(description) => Self::of(
                &description.config,
                description.external_trunk().map_or(itself, Origin::nearest),
            ),
            None => Self {
                backbone: itself,
                injectors: true,
                head: Head::UperNet,
                head_channels: start.axis(CLASSIFIER, 1)?,
                ..self.clone()
            },
        };
        Ok(Self {
            init: Some(path),
            normalisation: None,
            attention_heads: None,
            tuning: self.tuning,
            drop_path: self.drop_path,
            ..theirs
        })
    }
}

pub struct Start {
    file: TensorFile,
    /// `None` for ViT-Adapter's.
    description: Option<Description>,
}

impl Start {
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_model(path)?;
        let description =
            file.metadata(METADATA_KEY).map(|_| Description::read(&file)).transpose()?;
        Ok(Self { file, description })
    }

    /// If these are the weights that the file's model was trained on, they are read as it read them.
    pub fn describe(&self, pretrained: &mut Pretrained) {
        let Some(description) = &self.description else { return };
        if description.external_trunk().is_some_and(|origin| origin.hash == pretrained.origin.hash)
        {
            pretrained.normalisation = description.config.normalisation;
            pretrained.config.heads = description.config.trunk.heads;
        }
    }

    /// Gives the adapter of `config` the shape of the file's.
    pub fn shape_adapter(&self, config: &mut ModelConfig) -> Result<()> {
        if let Some(Description { config: theirs, .. }) = &self.description {
            let shape = |ModelConfig { head, adapter, .. }: &ModelConfig| {
                let (kind, channels) = (serde_json::json!(head.kind), head.channels);
                let AdapterConfig { injectors, stem, value_width, .. } = adapter;
                format!(
                    "head = {kind}, head_channels = {channels}, injectors = {injectors}, \
                     stem_channels = {stem}, exchange_channels = {value_width}"
                )
            };
            if shape(theirs) != shape(config) {
                let path = self.file.path().display();
                return Err(Error::Setting(format!(
                    "cannot start from {path}: it has {}, and this has {}",
                    shape(theirs),
                    shape(config)
                )));
            }
            config.adapter = AdapterConfig { width: config.adapter.width, ..theirs.adapter };
            return Ok(());
        }
        let outputs =
            |layer| self.axis(&format!("backbone.interactions.0.extractor.{layer}.weight"), 0);
        let adapter = &mut config.adapter;
        adapter.stem = self.axis("backbone.spm.stem.0.weight", 0)?;
        adapter.heads = outputs("attn.attention_weights")? / adapter.points;
        adapter.value_width = outputs("attn.value_proj")?;
        adapter.hidden = outputs("ffn.fc1")?;
        Ok(())
    }

    /// The file's adapter and head, which must be those of `config`; and the names of the tensors
    /// that start afresh: a classifier for other classes, and an auxiliary head that the file lacks.
    pub fn tensors(&self, config: &ModelConfig) -> Result<(HashMap<String, Tensor>, Vec<String>)> {
        let is_auxiliary = |key: &str| key.starts_with("auxiliary_head.");
        let keeps_auxiliary =
            self.description.as_ref().is_some_and(|all| all.config.head.auxiliary);
        let has_classes = self.description.is_none() && self.axis(CLASSIFIER, 0)? != 1;
        // An auxiliary head can need a level that the file's head does not read.
        let lacks_level = self.description.as_ref().is_some_and(|all| !all.config.head.levels()[2]);
        let is_fresh = |key: &str| {
            (key.starts_with("backbone.norm3.") && lacks_level)
                || (is_auxiliary(key) && !keeps_auxiliary)
                || (key.starts_with("decode_head.conv_seg.") && has_classes)
        };
        let new_layers =
            CodModel::declarations(config)?.into_iter().filter(|entry| entry.depth == 0);
        let (fresh, taken): (Vec<_>, Vec<_>) = new_layers.partition(|entry| is_fresh(&entry.name));

        // Whatever lies in one of the adapter's or the head's parts must be used.
        let part =
            |key: &str| key.trim_start_matches("backbone.").split('.').next().map(String::from);
        let parts: Vec<_> = taken.iter().map(|entry| part(&entry.name)).collect();
        let tensors = self
            .file
            .tensors(|key| (parts.contains(&part(key)) && !is_fresh(key)).then(|| key.into()))?;
        self.file.expect(&tensors, &taken)?;
        Ok((tensors, fresh.into_iter().map(|Declaration { name, .. }| name).collect()))
    }

    fn axis(&self, key: &str, axis: usize) -> Result<usize> {
        let tensors = self.file.tensors(|other| (other == key).then(|| key.into()))?;
        tensors.get(key).and_then(|tensor| tensor.dim(axis).ok()).ok_or_else(|| Error::NotAModel {
            path: self.file.path().into(),
            reason: format!(
                "nor is it a trained ViT-Adapter with an UperNet head, since it has no `{key}`"
            ),
        })
    }
}
