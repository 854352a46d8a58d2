//! Ground-truth masks, in the many forms that tools save them.

use std::collections::BTreeSet;
use std::path::Path;

use image::DynamicImage;
use ndarray::{Array2, ArrayView2};

use crate::map::into_grey;
use crate::{Error, Result, Size, codec, resize_grey, shading};

/// A mask with more distinct values than this is shaded, not numbered.
const FEW: usize = 16;

/// Where the object is: 255 on it, 0 on the background, and between them on soft edges.
///
/// Open one from a file, or make one with `from` from `(H, W)` bytes that already mean this.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mask {
    pixels: Array2<u8>,
}

impl Mask {
    /// Reads a mask saved as grey levels, as black and one other value or colour, or as one
    /// colour with the shape in alpha. Class or instance numbers, and photos, are an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let image = move_shape_out_of_alpha(codec::decode(path)?, path)?;
        let values = Values::of(&image);
        if values.is_two_tone() {
            let is_plain = values.is_black_and_white();
            return Ok(if is_plain { into_grey(image) } else { not_black(&image) }.into());
        }
        let pixels = into_grey(image.clone());
        if !values.are_few() && shading::is_photo(&image, pixels.view()) {
            return Err(Error::PhotoAsMask(path.to_owned()));
        }
        let ambiguous = |values| Error::AmbiguousMask { path: path.to_owned(), values };
        if let Some(levels) = shading::unclear_levels(pixels.view()) {
            let levels = levels.iter().map(u8::to_string).collect();
            return Err(ambiguous(if values.are_few() { values.names() } else { levels }));
        }
        // Grey levels that never reach the upper half would be scored as an empty mask.
        if values.are_labels() || pixels.iter().all(|&byte| byte <= 128) {
            return Err(ambiguous(values.names()));
        }
        Ok(Self { pixels })
    }

    /// The size.
    pub fn size(&self) -> Size {
        Size::of_array(self.pixels.shape())
    }

    /// `(H, W)`. Training takes `byte / 255`; scoring takes bytes above 128 as the object.
    pub fn pixels(&self) -> ArrayView2<'_, u8> {
        self.pixels.view()
    }

    pub(crate) fn fitted_to(self, size: Size) -> Self {
        if self.size() == size { self } else { resize_grey(self.pixels(), size).into() }
    }
}

impl From<Array2<u8>> for Mask {
    fn from(pixels: Array2<u8>) -> Self {
        Self { pixels }
    }
}

/// Gives the alpha channel as a grey picture if it holds the shape, and otherwise the picture.
fn move_shape_out_of_alpha(image: DynamicImage, path: &Path) -> Result<DynamicImage> {
    if !image.color().has_alpha() {
        return Ok(image);
    }
    let rgba = image.to_rgba8();
    let top = rgba.pixels().map(|pixel| pixel[3]).max().unwrap_or(0);
    let alpha_varies = rgba.pixels().any(|pixel| pixel[3] != top);
    // Editors leave any colour under transparent pixels, so only the most opaque ones count.
    let mut opaque = rgba.pixels().filter(|pixel| pixel[3] == top);
    let first = opaque.next();
    let is_flat = opaque.all(|pixel| Some(pixel) == first);

    if is_flat && (alpha_varies || top == 0) {
        let alpha = |x, y| image::Luma([rgba.get_pixel(x, y)[3]]);
        Ok(image::GrayImage::from_fn(rgba.width(), rgba.height(), alpha).into())
    } else if alpha_varies {
        Err(Error::AmbiguousAlpha(path.to_owned()))
    } else {
        Ok(image)
    }
}

/// 255 wherever the picture is not black. 16 bits keep a value of 1 in 65535 apart from 0.
fn not_black(image: &DynamicImage) -> Array2<u8> {
    let rgb = image.to_rgb16();
    Array2::from_shape_fn(Size::of_image(rgb.dimensions()).dim(), |(y, x)| {
        if rgb.get_pixel(x as u32, y as u32).0 == BLACK { 0 } else { 255 }
    })
}

type Colour = [u16; 3];

const BLACK: Colour = [0; 3];

/// A picture's distinct colours, as its file numbers them. The search stops past [`FEW`].
struct Values {
    colours: BTreeSet<Colour>,
    white: Colour,
}

impl Values {
    fn of(image: &DynamicImage) -> Self {
        let is_8_bit = image.color().bytes_per_pixel() == image.color().channel_count();
        let colours = match image {
            DynamicImage::ImageLuma8(grey) => distinct(grey.as_raw(), |v| [v.into(); 3]),
            _ if is_8_bit => distinct(image.to_rgb8().as_chunks().0, |rgb| rgb.map(u16::from)),
            _ => distinct(image.to_rgb16().as_chunks().0, |rgb| rgb),
        };
        Self { colours, white: [if is_8_bit { 255 } else { u16::MAX }; 3] }
    }

    fn not_black(&self) -> impl Iterator<Item = &Colour> {
        self.colours.iter().filter(|&&colour| colour != BLACK)
    }

    fn are_few(&self) -> bool {
        self.colours.len() <= FEW
    }

    fn is_two_tone(&self) -> bool {
        self.not_black().count() <= 1
    }

    fn is_black_and_white(&self) -> bool {
        self.not_black().all(|&colour| colour == self.white)
    }

    /// A few colours, or a few small numbers from 0 with perhaps white for "unlabelled".
    fn are_labels(&self) -> bool {
        let is_number = |&colour: &Colour| usize::from(colour[0]) <= FEW || colour == self.white;
        let are_numbers = self.colours.contains(&BLACK) && self.colours.iter().all(is_number);
        self.are_few() && (are_numbers || !self.colours.iter().all(is_grey))
    }

    fn names(&self) -> Vec<String> {
        let name = |colour @ [r, g, b]: &Colour| {
            if is_grey(colour) { r.to_string() } else { format!("({r}, {g}, {b})") }
        };
        self.colours.iter().map(name).collect()
    }
}

fn is_grey([r, g, b]: &Colour) -> bool {
    r == g && g == b
}

fn distinct<P: Copy + PartialEq>(pixels: &[P], colour: impl Fn(P) -> Colour) -> BTreeSet<Colour> {
    let mut colours = BTreeSet::new();
    for run in pixels.chunk_by(P::eq) {
        colours.insert(colour(run[0]));
        if colours.len() > FEW {
            break;
        }
    }
    colours
}
