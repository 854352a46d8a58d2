//! A picture of photos beside their masks and predictions.

use ndarray::{Array3, ArrayView2, Axis, s};
use padcod_data::{MAX_PIXELS, Mask, Photo, Size, resize_grey};

use crate::{Error, Result};

const GAP: usize = 4;
const PAPER: u8 = 200;

/// One row of a [`picture_sheet`]. The three may differ in size.
#[derive(Clone, Copy, Debug)]
pub struct SheetRow<'a> {
    /// The photo.
    pub photo: &'a Photo,
    /// Its mask.
    pub truth: &'a Mask,
    /// The `(H, W)` prediction.
    pub prediction: ArrayView2<'a, u8>,
}

/// Lays out rows of photo, truth and prediction. Each picture takes its photo's aspect, with
/// `cell_side` as its longer side. [`Photo::save`] writes the result.
pub fn picture_sheet(rows: &[SheetRow], cell_side: usize) -> Result<Photo> {
    if rows.is_empty() {
        return Err(Error::NoImages);
    }
    let cell_side = cell_side.clamp(1, MAX_PIXELS);
    let cells: Vec<_> = rows.iter().map(|row| fitted(row.photo.size(), cell_side)).collect();
    let size = Size {
        width: GAP + 3 * (cell_side + GAP),
        height: GAP + cells.iter().map(|cell| cell.height + GAP).sum::<usize>(),
    };
    size.ensure_within_limits(None)?;

    let mut sheet = Array3::from_elem((size.height, size.width, 3), PAPER);
    let mut top = GAP;
    for (row, cell) in rows.iter().zip(cells) {
        let grey = |map| resize_grey(map, cell).insert_axis(Axis(2));
        let pictures = [row.photo.resized(cell), grey(row.truth.pixels()), grey(row.prediction)];
        for (column, picture) in pictures.iter().enumerate() {
            let left = GAP + column * (cell_side + GAP) + (cell_side - cell.width) / 2;
            sheet
                .slice_mut(s![top..top + cell.height, left..left + cell.width, ..])
                .assign(picture);
        }
        top += cell.height + GAP;
    }
    Ok(sheet.try_into()?)
}

fn fitted(size: Size, longer_side: usize) -> Size {
    let scaled = |side: usize| (side * longer_side).div_ceil(size.width.max(size.height));
    Size { width: scaled(size.width), height: scaled(size.height) }
}
