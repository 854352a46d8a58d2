//! How predictions are scored. Papers differ in this, so each result carries it.

use std::fmt;

use ndarray::{ArrayView2, CowArray, Ix2};
use padcod_data::is_above;
use serde::{Serialize, Serializer};

use crate::interpolate::interpolate;
use crate::{Error, Result};

/// What is done to a prediction before it is measured. It displays, and serialises, as a sentence.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Protocol {
    threshold: Option<f64>,
}

impl Protocol {
    /// Soft maps, each stretched to span 0 to 1: the default, and most papers' way.
    pub const SOFT: Self = Self { threshold: None };

    /// Maps that are 1 where the saved byte, over 255, is above `threshold`, and 0 elsewhere.
    pub fn binarised(threshold: f64) -> Result<Self> {
        if (0.0..1.0).contains(&threshold) {
            Ok(Self { threshold: Some(threshold) })
        } else {
            Err(Error::Threshold(threshold))
        }
    }

    /// The prediction as it is measured against a mask of the size `dim`.
    pub(crate) fn prepare(
        self,
        prediction: ArrayView2<'_, u8>,
        dim: (usize, usize),
    ) -> CowArray<'_, u8, Ix2> {
        let fits = prediction.dim() == dim || prediction.is_empty();
        let mut map: CowArray<_, _> =
            if fits { prediction.into() } else { interpolate(prediction, dim).into() };
        if let Some(threshold) = self.threshold {
            let is_object = is_above(threshold);
            map.mapv_inplace(|byte| 255 * u8::from(is_object(byte)));
        }
        map
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.threshold {
            Some(threshold) => write!(f, "maps binarised above {threshold}")?,
            None => write!(f, "soft maps, each stretched to span 0 to 1")?,
        }
        write!(
            f,
            "; at the mask's size; masks above 128; means over images; definitions of PySODMetrics 1.6.2"
        )
    }
}

impl Serialize for Protocol {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
