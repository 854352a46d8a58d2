//! Matching pictures to masks by stem.

use std::path::{Path, PathBuf};

use crate::listing::{Picture, index_by, pictures_in};
use crate::{Error, Result};

const MASK_SUFFIXES: &[&str] = &["_mask", "_gt", "-mask", "-gt"];

/// The outcome of matching a folder of pictures to a folder of masks, in stem order.
#[derive(Default)]
pub(crate) struct Pairing {
    /// (stem, picture, mask).
    pub pairs: Vec<(String, PathBuf, PathBuf)>,
    pub lone_pictures: Vec<PathBuf>,
    pub lone_masks: Vec<PathBuf>,
}

impl Pairing {
    pub fn of(picture_folder: &Path, mask_folder: &Path) -> Result<Self> {
        let (pictures, masks) = (pictures_in(picture_folder)?, pictures_in(mask_folder)?);
        let pictures = index_by(&pictures, Picture::key)?;
        let mut masks = index_by(&masks, |mask| {
            let key = mask.key();
            let bare = MASK_SUFFIXES.iter().find_map(|suffix| key.strip_suffix(suffix));
            match bare {
                // A photo may itself be called `gas_mask`.
                Some(bare) if !pictures.contains_key(&key) => bare.to_owned(),
                _ => key,
            }
        })?;

        let mut pairing = Self::default();
        for (key, picture) in pictures {
            let path = picture.path.clone();
            match masks.remove(&key) {
                Some(mask) => pairing.pairs.push((picture.name(), path, mask.path.clone())),
                None => pairing.lone_pictures.push(path),
            }
        }
        pairing.lone_masks = masks.into_values().map(|mask| mask.path.clone()).collect();
        Ok(pairing)
    }
}

/// A saved prediction and the mask to score it against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PredictionFile {
    /// The prediction's path within its folder, without the extension.
    pub stem: String,
    /// The prediction, for [`open_map`](crate::open_map).
    pub prediction: PathBuf,
    /// The mask, for [`Mask::open`](crate::Mask::open).
    pub mask: PathBuf,
}

/// Finds the prediction for every mask, in stem order. A mask without one is an error;
/// predictions without a mask are left out.
pub fn pair_predictions(
    predictions: impl AsRef<Path>,
    masks: impl AsRef<Path>,
) -> Result<Vec<PredictionFile>> {
    let pairing = Pairing::of(predictions.as_ref(), masks.as_ref())?;
    if !pairing.lone_masks.is_empty() {
        return Err(Error::MissingPredictions {
            predictions: predictions.as_ref().to_owned(),
            masks: pairing.lone_masks,
        });
    }
    let file = |(stem, prediction, mask)| PredictionFile { stem, prediction, mask };
    Ok(pairing.pairs.into_iter().map(file).collect())
}
