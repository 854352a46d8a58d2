//! What the tensors of a file do not say, as far as its maker wrote it down.

use std::path::{Path, PathBuf};

use padcod_ops::TensorFile;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Normalisation, Result};

/// The one metadata key of a padcod model. With more, their order, and so the file's bytes, would vary.
pub const METADATA_KEY: &str = "padcod";

/// The descriptions that come with a weight file: a padcod model's own, and timm's or transformers'
/// in a folder from the hub.
pub struct Notes(Vec<Value>);

/// The files that describe the weights in `path`.
pub fn files_beside(path: &Path) -> impl Iterator<Item = PathBuf> {
    // Under any other name, the file need not belong with its neighbours.
    let is_in_repository =
        path.ends_with("model.safetensors") || path.ends_with("pytorch_model.bin");
    let files = ["config.json", "preprocessor_config.json"].map(|name| path.with_file_name(name));
    files.into_iter().filter(move |file| is_in_repository && file.exists())
}

impl Notes {
    pub fn of(file: &TensorFile) -> Result<Self> {
        let read = |path: PathBuf| {
            let text = std::fs::read_to_string(&path);
            let notes = text
                .and_then(|text| Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?));
            notes.map_err(|cause| Error::Read { path, cause })
        };
        let own = file.metadata(METADATA_KEY).and_then(|text| serde_json::from_str(text).ok());
        own.map(Ok)
            .into_iter()
            .chain(files_beside(file.path()).map(read))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn heads(&self) -> Option<usize> {
        let given =
            self.find(&["/config/trunk/heads", "/model_args/num_heads", "/num_attention_heads"]);
        given.or((self.is_named("_huge_") || self.is_named("_giant")).then_some(16))
    }

    /// What sets a model of timm's apart from the family whose tensors it has.
    pub fn other_arithmetic(&self) -> Option<&'static str> {
        let variants = [("_rope", "rotary positions"), ("_rpn", "its norms after the branches")];
        variants.into_iter().find(|(part, _)| self.is_named(part)).map(|(_, variant)| variant)
    }

    fn is_named(&self, part: &str) -> bool {
        self.find::<String>(&["/architecture"]).is_some_and(|name| name.contains(part))
    }

    pub fn normalisation(&self) -> Option<Normalisation> {
        self.find(&["/config/normalisation"]).or_else(|| {
            let mean = self.find(&["/pretrained_cfg/mean", "/image_mean"])?;
            Some(Normalisation::new(mean, self.find(&["/pretrained_cfg/std", "/image_std"])?))
        })
    }

    fn find<T: DeserializeOwned>(&self, pointers: &[&str]) -> Option<T> {
        let mut found =
            self.0.iter().flat_map(|notes| pointers.iter().filter_map(|at| notes.pointer(at)));
        found.find_map(|value| T::deserialize(value).ok())
    }
}
