//! The pictures that follow from a photo and its mask.

use ndarray::{Array3, Axis, Zip};
use padcod_data::{Mask, Photo, is_above, resize_grey};

use crate::Result;

/// The longer side of an overlay in a folder. At full size, each would take tens of megabytes.
const OVERLAY_SIDE: usize = 1024;
const TINT: [u8; 3] = [255, 0, 200];

/// What is written beside each photo's soft mask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outputs {
    /// `binary/<stem>.png`: white above the threshold, and black elsewhere.
    pub binary: bool,
    /// `overlay/<stem>.png`: an [`overlay`] of at most 1024 pixels a side.
    pub overlay: bool,
    /// `cutout/<stem>.png`: a [`cut_out`].
    pub cutout: bool,
    /// `predictions.csv`: a row for each photo.
    pub csv: bool,
    /// `sheet.html`: the photos of the highest presence, and those of the highest uncertainty.
    pub sheet: bool,
    /// The probability above which a pixel is the object.
    pub threshold: f64,
}

impl Default for Outputs {
    /// The soft masks alone, and a threshold of a half.
    fn default() -> Self {
        Self {
            binary: false,
            overlay: false,
            cutout: false,
            csv: false,
            sheet: false,
            threshold: 0.5,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Picture {
    Binary,
    Overlay,
    Cutout,
}

impl Outputs {
    pub(crate) fn pictures(&self) -> impl Iterator<Item = Picture> + use<> {
        [
            (self.binary, Picture::Binary),
            (self.overlay, Picture::Overlay),
            (self.cutout, Picture::Cutout),
        ]
        .into_iter()
        .filter_map(|(is_wanted, picture)| is_wanted.then_some(picture))
    }
}

impl Picture {
    pub fn folder(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::Overlay => "overlay",
            Self::Cutout => "cutout",
        }
    }

    /// (height, width, channels).
    pub fn draw(self, photo: &Photo, mask: &Mask, threshold: f64) -> Result<Array3<u8>> {
        let is_object = is_above(threshold);
        Ok(match self {
            Self::Binary => {
                mask.pixels().mapv(|byte| 255 * u8::from(is_object(byte))).insert_axis(Axis(2))
            }
            Self::Overlay => overlay(photo, mask, threshold, OVERLAY_SIDE)?.pixels().to_owned(),
            Self::Cutout => cut_out(photo, mask),
        })
    }
}

/// The photo, shrunk to at most `longer_side`, tinted by the mask's probability and with a white line
/// around what lies above `threshold`.
pub fn overlay(photo: &Photo, mask: &Mask, threshold: f64, longer_side: usize) -> Result<Photo> {
    let (size, is_object) = (photo.size().shrunk_to(longer_side), is_above(threshold));
    let (mut pixels, mask) = (photo.resized(size), resize_grey(mask.pixels(), size));
    Zip::indexed(pixels.rows_mut()).and(&mask).for_each(|(y, x), pixel, &level| {
        let neighbours = [(y.wrapping_sub(1), x), (y + 1, x), (y, x.wrapping_sub(1)), (y, x + 1)];
        let is_outline = is_object(level)
            && neighbours.into_iter().filter_map(|at| mask.get(at)).any(|&other| !is_object(other));
        let share = 0.4 * f32::from(level) / 255.0;
        for (channel, tint) in pixel.into_iter().zip(TINT) {
            let tinted = f32::from(*channel) * (1.0 - share) + f32::from(tint) * share;
            *channel = if is_outline { 255 } else { tinted.round() as u8 };
        }
    });
    Ok(pixels.try_into()?)
}

/// RGBA, (height, width, 4): the photo with the mask as its alpha. Where that is 0, so is the colour.
pub fn cut_out(photo: &Photo, mask: &Mask) -> Array3<u8> {
    let (size, alphas) = (photo.size(), resize_grey(mask.pixels(), photo.size()));
    let mut rgba = Array3::zeros((size.height, size.width, 4));
    Zip::from(rgba.rows_mut()).and(photo.pixels().rows()).and(&alphas).for_each(
        |mut out, rgb, &alpha| {
            if alpha > 0 {
                (out[0], out[1], out[2], out[3]) = (rgb[0], rgb[1], rgb[2], alpha);
            }
        },
    );
    rgba
}
