//! The ways to name a trunk's weights.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, WeightSet};

/// Where a trunk's weights come from: a [named set](WeightSet), any of timm's, or a local file.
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
    /// AugReg ViT-T.
    AugregTiny,
    /// AugReg ViT-S.
    AugregSmall,
    /// AugReg ViT-B.
    AugregBase,
    /// AugReg ViT-L, 304 million weights.
    AugregLarge,
    /// BEiT-B.
    BeitBase,
    /// BEiT-L.
    BeitLarge,
    /// Uni-Perceiver-B, which has to be downloaded by hand.
    UniPerceiverBase,
    /// Uni-Perceiver-L, the paper's main backbone, which has to be downloaded by hand.
    UniPerceiverLarge,
    /// DINOv2-S.
    Dinov2Small,
    /// DINOv2-B.
    Dinov2Base,
    /// DINOv2-L.
    Dinov2Large,
    /// DINOv2-S with registers.
    Dinov2SmallReg,
    /// DINOv2-B with registers.
    Dinov2BaseReg,
    /// DINOv2-L with registers.
    Dinov2LargeReg,
    /// DINOv3-S.
    Dinov3Small,
    /// DINOv3-B.
    Dinov3Base,
    /// DINOv3-L.
    Dinov3Large,
    /// A repository on the Hugging Face hub: `timm/NAME`.
    Timm(String),
    /// A safetensors or PyTorch file of any [family](crate::Family).
    File(PathBuf),
}

impl Backbone {
    /// The path, if it was given as one.
    pub fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// The named set that this is.
    pub fn weight_set(&self) -> Option<&'static WeightSet> {
        WeightSet::ALL.iter().find(|set| set.backbone == *self)
    }
}

impl FromStr for Backbone {
    type Err = Error;

    /// A set's name, `timm/NAME`, or a path: anything that exists or has a dot or a separator.
    fn from_str(text: &str) -> Result<Self, Error> {
        let is_named = |set: &&WeightSet| set.name.eq_ignore_ascii_case(text) || set.source == text;
        if let Some(set) = WeightSet::ALL.iter().find(is_named) {
            return Ok(set.backbone.clone());
        }
        let exists = Path::new(text).exists();
        if text.strip_prefix("timm/").is_some_and(|name| !name.is_empty() && !name.contains('/'))
            && !exists
        {
            return Ok(Self::Timm(text.into()));
        }
        if text.contains(['.', '/', '\\']) || exists {
            return Ok(Self::File(text.into()));
        }
        let names = WeightSet::ALL.iter().map(|set| set.name);
        let nearest = names.min_by_key(|name| strsim::levenshtein(name, text)).unwrap_or_default();
        Err(Error::UnknownName { name: text.into(), nearest })
    }
}

impl fmt::Display for Backbone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Timm(repository) => repository.fmt(f),
            named => named.weight_set().map_or("", |set| set.name).fmt(f),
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
