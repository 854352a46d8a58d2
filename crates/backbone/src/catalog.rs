//! The weight sets that padcod knows by name.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// Where a trunk's weights come from: a named set on the Hugging Face hub, or a local file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Backbone {
    /// DeiT-T, 5.5 million weights.
    DeitTiny,
    /// DeiT-S, 22 million weights.
    DeitSmall,
    /// DeiT-B, 86 million weights.
    DeitBase,
    /// AugReg ViT-T, 5.5 million weights.
    AugregTiny,
    /// AugReg ViT-S, 22 million weights.
    AugregSmall,
    /// AugReg ViT-B, 86 million weights.
    AugregBase,
    /// AugReg ViT-L, 304 million weights.
    AugregLarge,
    /// A safetensors file of a plain ViT under timm's keys.
    File(PathBuf),
}

/// How pixels in [0, 1] were standardised when a trunk was pretrained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Normalisation {
    /// By ImageNet's mean and deviation.
    Imagenet,
    /// By 0.5 and 0.5, to [-1, 1].
    Half,
}

impl Normalisation {
    /// The mean and the standard deviation of red, green and blue.
    pub fn mean_and_deviation(self) -> ([f32; 3], [f32; 3]) {
        match self {
            Self::Imagenet => ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            Self::Half => ([0.5; 3], [0.5; 3]),
        }
    }
}

/// A named set of pretrained weights.
#[derive(Debug, Serialize)]
pub struct WeightSet {
    #[serde(skip)]
    backbone: Backbone,
    /// Its name on the command line and in recipes.
    pub name: &'static str,
    /// Its repository on the Hugging Face hub.
    pub repository: &'static str,
    /// What it was pretrained with.
    pub normalisation: Normalisation,
    /// Its licence, as an SPDX name.
    pub licence: &'static str,
    /// The BLAKE3 hash of its file, by which a local copy is recognised.
    #[serde(skip)]
    pub(crate) hash: Option<&'static str>,
}

impl WeightSet {
    /// Every named set.
    pub const ALL: &[Self] = &[
        Self {
            backbone: Backbone::DeitTiny,
            name: "deit-tiny",
            repository: "timm/deit_tiny_patch16_224.fb_in1k",
            normalisation: Normalisation::Imagenet,
            licence: "Apache-2.0",
            hash: Some("ce98d98a0da5635e83a8f847b2f3a0f067d8fc3ba3c55753a19a90604cdd28b3"),
        },
        Self {
            backbone: Backbone::DeitSmall,
            name: "deit-small",
            repository: "timm/deit_small_patch16_224.fb_in1k",
            normalisation: Normalisation::Imagenet,
            licence: "Apache-2.0",
            hash: Some("43db8e74dec7fdcd21088369fdf6661a6720ba23062bc8cada35dcb13f63dee6"),
        },
        Self {
            backbone: Backbone::DeitBase,
            name: "deit-base",
            repository: "timm/deit_base_patch16_224.fb_in1k",
            normalisation: Normalisation::Imagenet,
            licence: "Apache-2.0",
            hash: None,
        },
        Self {
            backbone: Backbone::AugregTiny,
            name: "augreg-tiny",
            repository: "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
            normalisation: Normalisation::Half,
            licence: "Apache-2.0",
            hash: Some("c4b4b7c2ec185d0618e6add8c919c21b89b16946f051b5183e9f4aae5c690109"),
        },
        Self {
            backbone: Backbone::AugregSmall,
            name: "augreg-small",
            repository: "timm/vit_small_patch16_224.augreg_in21k_ft_in1k",
            normalisation: Normalisation::Half,
            licence: "Apache-2.0",
            hash: Some("e8008a284ce3c535ec32f24adfcf07425e09a910cdb420999c8ee7777ed93536"),
        },
        Self {
            backbone: Backbone::AugregBase,
            name: "augreg-base",
            repository: "timm/vit_base_patch16_384.augreg_in21k_ft_in1k",
            normalisation: Normalisation::Half,
            licence: "Apache-2.0",
            hash: None,
        },
        Self {
            backbone: Backbone::AugregLarge,
            name: "augreg-large",
            repository: "timm/vit_large_patch16_384.augreg_in21k_ft_in1k",
            normalisation: Normalisation::Half,
            licence: "Apache-2.0",
            hash: None,
        },
    ];

    pub(crate) fn backbone(&self) -> Backbone {
        self.backbone.clone()
    }
}

impl Backbone {
    /// What a named set was pretrained with. A file does not say.
    pub fn normalisation(&self) -> Option<Normalisation> {
        self.source().ok().map(|set| set.normalisation)
    }

    /// The named set, or else the local file.
    pub(crate) fn source(&self) -> Result<&'static WeightSet, &Path> {
        match self {
            Self::File(path) => Err(path),
            named => {
                let set = WeightSet::ALL.iter().find(|set| set.backbone == *named);
                Ok(set.expect("every named backbone has a row"))
            }
        }
    }
}

impl FromStr for Backbone {
    type Err = Error;

    /// A set's name, or a path: anything that exists or has a dot or a separator.
    fn from_str(text: &str) -> Result<Self, Error> {
        if let Some(set) = WeightSet::ALL.iter().find(|set| set.name.eq_ignore_ascii_case(text)) {
            return Ok(set.backbone());
        }
        if text.contains(['.', '/', '\\']) || Path::new(text).exists() {
            return Ok(Self::File(text.into()));
        }
        let names = WeightSet::ALL.iter().map(|set| set.name);
        let nearest = names.min_by_key(|name| strsim::levenshtein(name, text)).unwrap_or_default();
        Err(Error::UnknownName { name: text.into(), nearest })
    }
}

impl fmt::Display for Backbone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source() {
            Ok(set) => f.write_str(set.name),
            Err(path) => path.display().fmt(f),
        }
    }
}

impl TryFrom<String> for Backbone {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Backbone> for String {
    fn from(backbone: Backbone) -> Self {
        backbone.to_string()
    }
}
