//! How a trunk expects its pixels.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How pixels in [0, 1] were standardised when a trunk was pretrained.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "kebab-case",
    expecting = "imagenet, half, or in a recipe a table of `mean` and `deviation`"
)]
pub enum Normalisation {
    /// By ImageNet's mean and deviation.
    Imagenet,
    /// By 0.5 and 0.5, to [-1, 1].
    Half,
    /// By other numbers.
    #[serde(untagged)]
    Custom {
        /// Of red, green and blue.
        mean: [f64; 3],
        /// Their standard deviations.
        deviation: [f64; 3],
    },
}

impl Normalisation {
    /// The normalisation with these numbers, by its name if it has one.
    pub fn new(mean: [f64; 3], deviation: [f64; 3]) -> Self {
        let mut named = [Self::Imagenet, Self::Half].into_iter();
        named
            .find(|named| named.mean_and_deviation() == (mean, deviation))
            .unwrap_or(Self::Custom { mean, deviation })
    }

    /// The mean and the standard deviation of red, green and blue.
    pub fn mean_and_deviation(self) -> ([f64; 3], [f64; 3]) {
        match self {
            Self::Imagenet => ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            Self::Half => ([0.5; 3], [0.5; 3]),
            Self::Custom { mean, deviation } => (mean, deviation),
        }
    }
}

impl fmt::Display for Normalisation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Imagenet => f.write_str("imagenet"),
            Self::Half => f.write_str("half"),
            Self::Custom { mean, deviation } => write!(f, "{mean:?} and {deviation:?}"),
        }
    }
}
