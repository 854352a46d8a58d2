//! Prediction maps: plain grey bytes, with none of a mask's interpretation.

use std::path::Path;

use image::{DynamicImage, ExtendedColorType};
use ndarray::{Array2, ArrayView2};

use crate::{Result, Size, codec};

/// Reads a picture as `(H, W)` grey bytes.
pub fn open_map(path: impl AsRef<Path>) -> Result<Array2<u8>> {
    codec::decode(path.as_ref()).map(into_grey)
}

/// Writes `(H, W)` bytes as a grey PNG, exactly as they are.
pub fn save_map(path: impl AsRef<Path>, map: ArrayView2<u8>) -> Result<()> {
    let map = map.as_standard_layout();
    let bytes = map.as_slice().expect("standard layout");
    codec::save_png(path.as_ref(), bytes, Size::of_array(map.shape()), ExtendedColorType::L8)
}

/// Which bytes of a map stand for a probability above `threshold`.
pub fn is_above(threshold: f64) -> impl Fn(u8) -> bool + Copy {
    let last_below = (255.0 * threshold) as u8;
    move |byte| byte > last_below
}

pub(crate) fn into_grey(image: DynamicImage) -> Array2<u8> {
    let grey = image.into_luma8();
    let size = Size::of_image(grey.dimensions());
    Array2::from_shape_vec(size.dim(), grey.into_raw()).expect("one byte a pixel")
}
