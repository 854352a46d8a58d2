//! Each picture carries, in a PNG text chunk, a hash of what it was made from and one of its own
//! pixels. So a rerun can tell its finished work from older results, and both from the user's files,
//! a corrected mask among them.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use ndarray::ArrayView3;
use padcod_data::Error::WouldOverwrite;
use padcod_data::write_atomically;
use padcod_model::CodModel;
use padcod_ops::Role;
use png::ColorType;
use serde::{Deserialize, Serialize};

use crate::{Confidence, Error, PredictOptions, Result};

const KEYWORD: &str = "padcod";

/// A hash of everything but the photo that decides a mask.
pub fn hash_model(model: &CodModel, options: &PredictOptions) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    let trunk = model.origin().map(|origin| &origin.hash);
    let settings =
        serde_json::json!([model.config(), trunk, model.engine().dtype().as_str(), options]);
    hasher.update(settings.to_string().as_bytes());
    for (_, tensor) in model.parameters().tensors(&[Role::Trainable, Role::Statistic])? {
        let numbers = tensor.flatten_all().and_then(|flat| flat.to_vec1::<f32>());
        hasher.update(bytemuck::cast_slice(&numbers.map_err(padcod_ops::Error::from)?));
    }
    Ok(hasher.finalize().to_string())
}

/// What a picture is made from, as hashes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The model and the options.
    method: String,
    /// The photo's bytes.
    photo: String,
    /// Where the photo lay.
    place: String,
}

impl Source {
    pub fn of(model: &str, photo: &Path) -> Result<Self> {
        let hash = || {
            let content = blake3::Hasher::new().update_reader(File::open(photo)?)?.finalize();
            let place = blake3::hash(photo.canonicalize()?.as_os_str().as_encoded_bytes());
            Ok(Self { method: model.into(), photo: content.to_string(), place: place.to_string() })
        };
        Ok(hash().map_err(|cause| padcod_data::Error::Read { path: photo.into(), cause })?)
    }

    /// That of a picture that is drawn from the photo's mask.
    pub fn with(&self, detail: &str) -> Self {
        Self { method: format!("{} {detail}", self.method), ..self.clone() }
    }
}

pub fn hash_pixels(pixels: ArrayView3<u8>) -> String {
    blake3::hash(pixels.as_standard_layout().as_slice().unwrap_or_default()).to_string()
}

/// What a picture says of itself.
#[derive(Serialize, Deserialize)]
pub struct Stamp {
    source: Source,
    pixels: String,
    /// Kept here so that a rerun can list the photo without the model.
    confidence: Confidence,
}

impl Stamp {
    /// Whether the file began as one of padcod's pictures.
    pub fn is_on(path: &Path) -> bool {
        open(path).is_some()
    }

    /// The confidence in the picture at `path`, if that was made from `source`. Otherwise `None`, and
    /// the picture may be written; or an error, if that would replace the user's work.
    pub fn of_finished(path: &Path, source: &Source) -> Result<Option<Confidence>> {
        let is_untouched = match open(path) {
            Some((Self { source: old, confidence, .. }, _))
                if (&old.method, &old.photo) == (&source.method, &source.photo) =>
            {
                return Ok(Some(confidence));
            }
            // A photo that has been moved, or edited where it lies, is still the same one.
            Some((Self { source: old, .. }, _))
                if old.photo != source.photo && old.place != source.place =>
            {
                return Err(Error::OfAnotherPhoto(path.into()));
            }
            Some((stamp, mut reader)) => {
                let mut hasher = blake3::Hasher::new();
                while let Ok(Some(row)) = reader.next_row() {
                    hasher.update(row.data());
                }
                hasher.finalize().to_string() == stamp.pixels
            }
            None => !path.exists(),
        };
        if is_untouched { Ok(None) } else { Err(WouldOverwrite(path.into()).into()) }
    }

    /// Writes (height, width, channels) as a PNG with its stamp.
    pub fn write(
        path: &Path,
        pixels: ArrayView3<u8>,
        source: &Source,
        confidence: Confidence,
    ) -> Result<()> {
        let (height, width, channels) = pixels.dim();
        let stamp = Self { source: source.clone(), pixels: hash_pixels(pixels), confidence };
        Ok(write_atomically(path, |file| {
            // Not straight to the file: png's errors would hide that the disk is full.
            let mut bytes = Vec::new();
            let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
            encoder.set_color(match channels {
                1 => ColorType::Grayscale,
                3 => ColorType::Rgb,
                _ => ColorType::Rgba,
            });
            encoder.set_compression(png::Compression::Fast);
            encoder.add_text_chunk(KEYWORD.into(), serde_json::to_string(&stamp)?)?;
            let mut writer = encoder.write_header()?;
            writer.write_image_data(pixels.as_standard_layout().as_slice().unwrap_or_default())?;
            writer.finish()?;
            file.write_all(&bytes)
        })?)
    }
}

fn open(path: &Path) -> Option<(Stamp, png::Reader<BufReader<File>>)> {
    let reader = png::Decoder::new(BufReader::new(File::open(path).ok()?)).read_info().ok()?;
    let text =
        reader.info().uncompressed_latin1_text.iter().find(|text| text.keyword == KEYWORD)?;
    Some((serde_json::from_str(&text.text).ok()?, reader))
}
