//! The model file: one safetensors file of the trained tensors, which describes itself in its
//! metadata. A frozen pretrained trunk is named there, and not stored again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Tensor};
use padcod_backbone::{METADATA_KEY, Origin, Pretrained};
use padcod_data::write_atomically;
use padcod_ops::{Engine, Role, TensorFile};
use serde::{Deserialize, Serialize};

use crate::builder::under_backbone;
use crate::bundled::open_model;
use crate::{CodModel, CustomHead, Error, ModelConfig, Result, Tuning};

/// The version of the files that this release writes. It reads all up to this one.
pub const FORMAT_VERSION: u32 = 1;

/// The prefix of the tensors that only a checkpoint has.
const TRAINING: &str = "training.";

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    format: u32,
    pub config: ModelConfig,
    pub origin: Option<Origin>,
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    training: serde_json::Value,
}

impl Description {
    pub fn read(file: &TensorFile) -> Result<Self> {
        let invalid = |reason: String| Error::NotAModel { path: file.path().into(), reason };
        let text =
            file.metadata(METADATA_KEY).ok_or_else(|| invalid("it has no description".into()))?;
        let Version { format } =
            serde_json::from_str(text).map_err(|error| invalid(error.to_string()))?;
        if format > FORMAT_VERSION {
            return Err(Error::NewerFormat { path: file.path().into(), version: format });
        }
        let description: Self =
            serde_json::from_str(text).map_err(|error| invalid(error.to_string()))?;
        description.config.validate().map_err(|error| invalid(error.to_string()))?;
        Ok(description)
    }

    /// The trunk that has to be read from elsewhere.
    pub fn external_trunk(&self) -> Option<&Origin> {
        self.origin
            .as_ref()
            .filter(|origin| self.config.tuning == Tuning::Adapter && !origin.is_model)
    }

    fn stored_roles(&self) -> &'static [Role] {
        match self.external_trunk() {
            Some(_) => &[Role::Trainable, Role::Statistic],
            None => &[Role::Trainable, Role::Statistic, Role::Frozen],
        }
    }

    /// The model's tensors in `file`, which must be exactly those that the description implies.
    pub fn tensors(&self, file: &TensorFile) -> Result<HashMap<String, Tensor>> {
        let tensors = file.tensors(|key| (!key.starts_with(TRAINING)).then(|| key.into()))?;
        let declared = CodModel::declarations(&self.config)?;
        file.expect(
            &tensors,
            declared.iter().filter(|entry| self.stored_roles().contains(&entry.role)),
        )?;
        Ok(tensors)
    }

    fn write(&self, path: &Path, tensors: Vec<(String, Tensor)>) -> Result<()> {
        Ok(write_atomically(path, |writer| {
            let metadata = HashMap::from([(METADATA_KEY.into(), serde_json::to_string(self)?)]);
            writer.write_all(
                &safetensors::serialize(tensors, Some(metadata)).map_err(std::io::Error::other)?,
            )
        })?)
    }
}

/// How to load a model.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// A copy of the frozen backbone, for use offline or when its file has moved.
    pub backbone: Option<PathBuf>,
    /// The precision of products. By default, the fastest that the device has.
    pub dtype: Option<DType>,
    /// The head that the model was built with, if that was a custom one.
    pub head: Option<CustomHead>,
}

impl CodModel {
    /// Opens a model or a checkpoint, from any device, and finds its backbone. The path
    /// [`BUNDLED`](crate::BUNDLED) is padcod's own model.
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        Self::load_with(path, device, &LoadOptions::default())
    }

    /// As [`load`](Self::load), with options.
    pub fn load_with(
        path: impl AsRef<Path>,
        device: &Device,
        options: &LoadOptions,
    ) -> Result<Self> {
        let file = open_model(path.as_ref())?;
        let mut description = Description::read(&file)?;
        description.config.head.custom = options.head.clone();
        let mut tensors = description.tensors(&file)?;
        if let Some(origin) = description.external_trunk() {
            let pretrained = Pretrained::reload(origin, options.backbone.as_deref())?;
            tensors.extend(under_backbone(pretrained.tensors));
            description.origin = Some(pretrained.origin);
            file.expect(&tensors, &Self::declarations(&description.config)?)?;
        }
        let engine = Engine::with_dtype_or_fastest(device, options.dtype)?;
        let mut model = Self::new(description.config, tensors, 0, &engine)?;
        model.origin = description.origin;
        Ok(model)
    }

    /// Writes the model. A file that was there stays whole until the new one is.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_checkpoint(path.as_ref(), serde_json::Value::Null, Vec::new())
    }

    /// Writes the model together with a trainer's state and tensors.
    pub fn save_checkpoint(
        &self,
        path: &Path,
        training: serde_json::Value,
        extra: Vec<(String, Tensor)>,
    ) -> Result<()> {
        let description = Description { training, ..self.description() };
        let mut tensors = self.parameters().tensors(description.stored_roles())?;
        tensors.extend(extra.into_iter().map(|(key, tensor)| (format!("{TRAINING}{key}"), tensor)));
        description.write(path, tensors)
    }

    /// Writes a copy to hand on: half the size, and without the place of a local copy of a named
    /// backbone. Matrices and filters are rounded to f16, unless they hold numbers too large for it.
    pub fn save_compact(&self, path: impl AsRef<Path>) -> Result<()> {
        const F16_MAX: f32 = 65504.0;
        let mut description = self.description();
        description.origin.iter_mut().for_each(|origin| origin.copy = None);
        let halve = |(key, tensor): (String, Tensor)| {
            let fits = tensor.rank() > 1 && tensor.abs()?.max_all()?.to_scalar::<f32>()? <= F16_MAX;
            Ok((key, if fits { tensor.to_dtype(DType::F16)? } else { tensor }))
        };
        let tensors = self.parameters().tensors(description.stored_roles())?.into_iter().map(halve);
        description.write(path.as_ref(), tensors.collect::<padcod_ops::Result<_>>()?)
    }

    fn description(&self) -> Description {
        let (config, origin) = (self.config.clone(), self.origin.clone());
        Description { format: FORMAT_VERSION, config, origin, training: serde_json::Value::Null }
    }

    /// Takes on the weights in a file of the same model, and returns what
    /// [`save_checkpoint`](Self::save_checkpoint) added to it.
    pub fn restore(&mut self, path: &Path) -> Result<(serde_json::Value, HashMap<String, Tensor>)> {
        let (file, description) = self.open_same(path)?;
        self.parameters().assign(&description.tensors(&file)?)?;
        Ok((
            description.training,
            file.tensors(|key| key.strip_prefix(TRAINING).map(String::from))?,
        ))
    }

    /// Opens a file of a model that differs from this one in nothing but its trained weights.
    pub(crate) fn open_same(&self, path: &Path) -> Result<(TensorFile, Description)> {
        let (file, description) = self.open_on_same_backbone(path)?;
        if description.config != self.config {
            return Err(Error::Setting(format!(
                "{} is of another model than this one",
                path.display()
            )));
        }
        Ok((file, description))
    }

    pub(crate) fn open_on_same_backbone(&self, path: &Path) -> Result<(TensorFile, Description)> {
        let file = open_model(path)?;
        let mut description = Description::read(&file)?;
        if description.config.head.kind == self.config.head.kind {
            description.config.head.custom = self.config.head.custom.clone();
        }
        let hash = |origin: &Option<Origin>| origin.as_ref().map(|origin| origin.hash.clone());
        if hash(&description.origin) != hash(&self.origin) {
            return Err(Error::Setting(format!(
                "{} is of another backbone than this one",
                path.display()
            )));
        }
        Ok((file, description))
    }
}
