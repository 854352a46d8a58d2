//! Each mask carries, in a PNG text chunk, a hash of the model and the photo that it came from and
//! one of its own pixels. So a rerun can tell its finished work from older results, and both from
//! the user's files, a corrected mask among them.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use ndarray::ArrayView2;
use padcod_data::{Mask, open_map, write_atomically};
use padcod_model::CodModel;
use padcod_ops::Role;

use crate::Result;

const KEYWORD: &str = "padcod";

/// A hash of everything in a model that decides its masks.
pub fn hash_model(model: &CodModel, int8: bool) -> Result<blake3::Hasher> {
    let mut hasher = blake3::Hasher::new();
    let trunk = model.origin().map(|origin| &origin.hash);
    let settings =
        serde_json::json!([model.config(), trunk, model.engine().dtype().as_str(), int8]);
    hasher.update(settings.to_string().as_bytes());
    for (_, tensor) in model.parameters().tensors(&[Role::Trainable, Role::Statistic])? {
        let numbers = tensor.flatten_all().and_then(|flat| flat.to_vec1::<f32>());
        hasher.update(bytemuck::cast_slice(&numbers.map_err(padcod_ops::Error::from)?));
    }
    Ok(hasher)
}

/// The hash of that model with this photo. `None` if the photo cannot be read.
pub fn source(model: &blake3::Hasher, photo: &Path) -> Option<String> {
    Some(model.clone().update_reader(File::open(photo).ok()?).ok()?.finalize().to_string())
}

fn hash_pixels(pixels: ArrayView2<u8>) -> String {
    blake3::hash(pixels.as_standard_layout().as_slice().unwrap_or_default()).to_string()
}

/// What a mask says of itself.
pub struct Stamp {
    pub source: String,
    pixels: String,
}

impl Stamp {
    /// The stamp of a file that began as one of padcod's masks.
    pub fn read(path: &Path) -> Option<Self> {
        let reader = png::Decoder::new(BufReader::new(File::open(path).ok()?)).read_info().ok()?;
        let mut texts = reader.info().uncompressed_latin1_text.iter();
        let (source, pixels) = texts.find(|text| text.keyword == KEYWORD)?.text.split_once(' ')?;
        Some(Self { source: source.into(), pixels: pixels.into() })
    }

    /// Whether the file is a mask just as padcod wrote it.
    pub fn is_untouched(path: &Path) -> bool {
        Self::read(path).is_some_and(|stamp| {
            open_map(path).is_ok_and(|map| hash_pixels(map.view()) == stamp.pixels)
        })
    }
}

/// Writes an 8-bit grey PNG with its stamp.
pub fn write(path: &Path, mask: &Mask, source: &str) -> Result<()> {
    let (size, pixels) = (mask.size(), mask.pixels());
    Ok(write_atomically(path, |writer| {
        let mut encoder = png::Encoder::new(writer, size.width as u32, size.height as u32);
        encoder.set_compression(png::Compression::Fast);
        encoder.add_text_chunk(KEYWORD.into(), format!("{source} {}", hash_pixels(pixels)))?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(pixels.as_standard_layout().as_slice().unwrap_or_default())?;
        Ok(writer.finish()?)
    })?)
}
