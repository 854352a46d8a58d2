//! What the tensors of a file do not say, as far as its maker wrote it down.

use padcod_ops::TensorFile;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Normalisation;

/// The descriptions that come with a weight file: a padcod model's own, and timm's or transformers'
/// in a folder from the hub.
pub struct Notes(Vec<Value>);

impl Notes {
    pub fn of(file: &TensorFile) -> Self {
        // Under any other name, the file need not belong with its neighbours.
        let path = file.path();
        let is_in_repository =
            path.ends_with("model.safetensors") || path.ends_with("pytorch_model.bin");
        let beside =
            ["config.json", "preprocessor_config.json"].into_iter().filter(|_| is_in_repository);
        let beside =
            beside.filter_map(|name| std::fs::read_to_string(path.with_file_name(name)).ok());
        let texts = file.metadata("padcod").map(String::from).into_iter().chain(beside);
        Self(
            texts
                .filter_map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
                .collect(),
        )
    }

    pub fn heads(&self) -> Option<usize> {
        self.find(&["/config/trunk/heads", "/model_args/num_heads", "/num_attention_heads"])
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
