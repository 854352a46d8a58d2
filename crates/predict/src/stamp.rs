//! Each mask carries a hash of the model and the photo that it came from, in a PNG text chunk. So a
//! rerun can tell its own finished work from older results, and both from the user's files.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use padcod_data::{Mask, write_atomically};
use padcod_model::CodModel;
use padcod_ops::Role;

use crate::Result;

const KEYWORD: &str = "padcod";

/// A hash of everything in a model that decides its masks.
pub fn hash_model(model: &CodModel) -> Result<blake3::Hasher> {
    let mut hasher = blake3::Hasher::new();
    let trunk = model.origin().map(|origin| &origin.hash);
    hasher.update(
        serde_json::json!([model.config(), trunk, model.engine().dtype().as_str()])
            .to_string()
            .as_bytes(),
    );
    for (_, tensor) in model.parameters().tensors(&[Role::Trainable, Role::Statistic])? {
        tensor.write_bytes(&mut hasher).map_err(padcod_ops::Error::from)?;
    }
    Ok(hasher)
}

/// The stamp of this photo's mask under that model. `None` if the photo cannot be read.
pub fn of_photo(model: &blake3::Hasher, photo: &Path) -> Option<String> {
    Some(model.clone().update_reader(File::open(photo).ok()?).ok()?.finalize().to_string())
}

/// The stamp in a file, if it is a mask that padcod wrote.
pub fn read(path: &Path) -> Option<String> {
    let reader = png::Decoder::new(BufReader::new(File::open(path).ok()?)).read_info().ok()?;
    let mut texts = reader.info().uncompressed_latin1_text.iter();
    texts.find(|text| text.keyword == KEYWORD).map(|text| text.text.clone())
}

/// Writes an 8-bit grey PNG with its stamp.
pub fn write(path: &Path, mask: &Mask, stamp: String) -> Result<()> {
    let (size, pixels) = (mask.size(), mask.pixels());
    Ok(write_atomically(path, |writer| {
        let mut encoder = png::Encoder::new(writer, size.width as u32, size.height as u32);
        encoder.set_compression(png::Compression::Fast);
        encoder.add_text_chunk(KEYWORD.into(), stamp)?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(pixels.as_standard_layout().as_slice().unwrap_or_default())?;
        Ok(writer.finish()?)
    })?)
}
