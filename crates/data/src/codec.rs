//! The calls into `image` that decode and encode files.

use std::io;
use std::path::Path;

use image::codecs::png::PngEncoder;
use image::error::UnsupportedErrorKind;
use image::{
    DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageError, ImageFormat,
    ImageReader, Limits,
};

use crate::listing::has_unreadable_extension;
use crate::{Error, MAX_PIXELS, Result, Size, write_atomically};

/// The widest pixel that a decoder returns is four `f32`s.
const MAX_BYTES: u64 = 16 * MAX_PIXELS as u64;

/// Decodes a picture in whatever format its content has, and turns it upright.
pub(crate) fn decode(path: &Path) -> Result<DynamicImage> {
    // Most raw files are TIFFs inside, and would decode to their thumbnail.
    if has_unreadable_extension(path) {
        return Err(Error::UnsupportedFormat(path.to_owned()));
    }
    let undecodable = |cause| match cause {
        ImageError::Unsupported(cause)
            if !matches!(cause.kind(), UnsupportedErrorKind::Format(_)) =>
        {
            Error::UnsupportedFeature { path: path.to_owned(), cause }
        }
        cause => Error::Decode { path: path.to_owned(), cause },
    };
    let mut reader = ImageReader::open(path)
        .and_then(ImageReader::with_guessed_format)
        .map_err(Error::reading(path))?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_BYTES);
    reader.limits(limits);

    let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
    let mut decoder = reader.into_decoder().map_err(undecodable)?;
    Size::of_image(decoder.dimensions()).ensure_within_limits(Some(path))?;
    if is_jpeg && !has_its_end(&std::fs::read(path).map_err(Error::reading(path))?) {
        return Err(Error::CutShort(path.to_owned()));
    }
    let orientation = decoder.orientation().map_err(undecodable)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(undecodable)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Whether an end marker follows a JPEG's first scan. The decoder would paint the missing part of a
/// half-copied photo grey, and say nothing.
fn has_its_end(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    // Segments are stepped over, because a thumbnail inside one has an end marker of its own.
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let [0xff, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        let length =
            if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|pair| pair == [0xff, 0xd9])
}

/// `pixels` holds the rows of a picture of that `size` and `colour` type.
pub(crate) fn save_png(
    path: &Path,
    pixels: &[u8],
    size: Size,
    colour: ExtendedColorType,
) -> Result<()> {
    write_atomically(path, |writer| {
        PngEncoder::new(writer)
            .write_image(pixels, size.width as u32, size.height as u32, colour)
            .map_err(io::Error::other)
    })
}
