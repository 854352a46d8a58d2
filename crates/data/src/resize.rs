//! Antialiased bilinear resizing between pixel centres, as Pillow does it.

use bytemuck::Pod;
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{F32, U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use ndarray::{Array, Array2, Array3, ArrayView, ArrayView2, ArrayView3, Dimension};

use crate::Size;

/// A part of a picture, in shares of its sides, so that it fits a photo and a mask alike.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub across: Span,
    pub down: Span,
}

/// A window along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    /// The share of the side that is kept.
    pub length: f64,
    /// The share of the rest that lies before it.
    pub position: f64,
}

impl Window {
    pub const WHOLE: Self = {
        let whole = Span { length: 1.0, position: 0.0 };
        Self { across: whole, down: whole }
    };
}

impl Span {
    /// (start, length) in whole pixels, which cannot round past the edge.
    fn in_pixels(self, side: usize) -> (f64, f64) {
        let length = (self.length * side as f64).ceil();
        ((self.position * (side as f64 - length)).round(), length)
    }
}

/// Stretches an `(H, W)` map of logits or probabilities to `size`. Enlarging equals PyTorch's
/// bilinear `interpolate` with `align_corners=False`.
pub fn resize_map(map: ArrayView2<f32>, size: Size) -> Array2<f32> {
    resize::<F32, _, _>(map, Window::WHOLE, size)
}

/// Stretches `(H, W)` grey bytes to `size`.
pub fn resize_grey(grey: ArrayView2<u8>, size: Size) -> Array2<u8> {
    resize_grey_window(grey, Window::WHOLE, size)
}

pub(crate) fn resize_grey_window(grey: ArrayView2<u8>, window: Window, size: Size) -> Array2<u8> {
    resize::<U8, _, _>(grey, window, size)
}

pub(crate) fn resize_rgb(rgb: ArrayView3<u8>, window: Window, size: Size) -> Array3<u8> {
    resize::<U8x3, _, _>(rgb, window, size)
}

/// `source` is `(H, W)` or `(H, W, C)`, and one `P` spans its last axes.
fn resize<P: PixelTrait, T: Pod + Default, D: Dimension>(
    source: ArrayView<T, D>,
    window: Window,
    to: Size,
) -> Array<T, D> {
    let from = Size::of_array(source.shape());
    let mut shape = source.raw_dim();
    (shape[0], shape[1]) = to.dim();
    let mut target = Array::default(shape);

    let source = source.as_standard_layout();
    let source_bytes = bytemuck::cast_slice(source.as_slice().expect("standard layout"));
    let target_bytes = bytemuck::cast_slice_mut(target.as_slice_mut().expect("standard layout"));
    let source_view =
        TypedImageRef::<P>::from_buffer(from.width as u32, from.height as u32, source_bytes)
            .expect("the array holds its pixels");
    let mut target_view =
        TypedImage::<P>::from_buffer(to.width as u32, to.height as u32, target_bytes)
            .expect("the array holds its pixels");

    let (left, width) = window.across.in_pixels(from.width);
    let (top, height) = window.down.in_pixels(from.height);
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
        .crop(left, top, width, height);
    Resizer::new()
        .resize_typed(&source_view, &mut target_view, &options)
        .expect("the window lies within the picture");
    target
}
