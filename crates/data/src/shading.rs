//! Telling a mask's soft edges from greys that are something else: numbered regions, or a photo.

use std::ops::RangeInclusive;

use image::DynamicImage;
use ndarray::{ArrayView1, ArrayView2};

/// Greys that are neither background nor object.
const MID_TONES: RangeInclusive<u8> = 32..=223;

/// How far JPEG moves the level of a flat region.
const NOISE: u8 = 3;

/// Flatness is judged in squares of this side.
const TILE: usize = 4;

/// The levels of a picture's large flat regions, if they are not just a background and an object.
pub(crate) fn unclear_levels(grey: ArrayView2<u8>) -> Option<Vec<u8>> {
    let levels = flat_levels(grey);
    let is_unclear = match levels[levels.partition_point(|level| level < MID_TONES.start())..] {
        [] => false,
        // Scoring would drop this region, or keep only its noise.
        [only] => only <= 128 + NOISE,
        [darkest, ..] => MID_TONES.contains(&darkest),
    };
    is_unclear.then_some(levels)
}

/// The levels that fill large flat regions, darkest first.
fn flat_levels(grey: ArrayView2<u8>) -> Vec<u8> {
    let (mut all, mut flat) = ([0; 256], [0; 256]);
    grey.for_each(|&level| all[usize::from(level)] += 1);
    let mid_tones: usize = MID_TONES.map(|level| all[usize::from(level)]).sum();
    if mid_tones == 0 {
        return Vec::new();
    }
    for tile in grey.exact_chunks((TILE, TILE)) {
        let first = tile[[0, 0]];
        if tile.iter().all(|level| level.abs_diff(first) <= NOISE) {
            tile.for_each(|&level| flat[usize::from(level)] += 1);
        }
    }
    let band = |centre: i16| {
        let reach = i16::from(NOISE);
        (centre - reach..=centre + reach).filter_map(|level| usize::try_from(level).ok())
    };
    let count = |counts: &[usize; 256], centre| -> usize {
        band(centre).filter_map(|level| counts.get(level)).sum()
    };
    let is_region = |&level: &u8| {
        let (centre, step) = (i16::from(level), i16::from(2 * NOISE + 1));
        let area = count(&flat, centre);
        let is_peak = band(centre).max_by_key(|&level| flat.get(level)) == Some(level.into());
        let is_large = area >= (4 * TILE * TILE).max(mid_tones / 16);
        // A slow gradient is flat too, but has as much of the levels on either side.
        let stands_out = area > 2 * count(&all, centre - step).max(count(&all, centre + step));
        is_peak && is_large && stands_out
    };
    (0..=255).filter(is_region).collect()
}

/// Whether a picture of many values, with this `grey` form, is a photo rather than a soft mask.
pub(crate) fn is_photo(image: &DynamicImage, grey: ArrayView2<u8>) -> bool {
    const TOO_SMALL_TO_TELL: usize = 16 * 16;
    grey.len() > TOO_SMALL_TO_TELL && (is_textured_grey(grey) || is_colourful(image))
}

/// A gradient or a wide blur is mostly mid-tones too, but rises and falls only once an object.
fn is_textured_grey(grey: ArrayView2<u8>) -> bool {
    const TURNS_A_ROW: usize = 8;
    let mid_tones = grey.iter().filter(|level| MID_TONES.contains(level)).count();
    mid_tones > grey.len() / 2
        && grey.rows().into_iter().map(turns).sum::<usize>() > TURNS_A_ROW * grey.nrows()
}

/// How often a row changes between rising and falling, by more than noise.
fn turns(row: ArrayView1<u8>) -> usize {
    let (mut count, mut is_rising, mut extreme) = (0, true, 0);
    for &level in row {
        if (level > extreme) == is_rising {
            extreme = level;
        } else if level.abs_diff(extreme) > 2 * NOISE {
            (count, is_rising, extreme) = (count + 1, !is_rising, level);
        }
    }
    count
}

/// A mask in one colour has many too once it is blurred or a JPEG, but they lie on black.
fn is_colourful(image: &DynamicImage) -> bool {
    const TINT: u8 = 16;
    if !image.color().has_color() {
        return false;
    }
    let rgb = image.to_rgb8();
    let pixels: &[[u8; 3]] = rgb.as_chunks().0;
    let (mut coloured, mut black) = (0, 0);
    for &[r, g, b] in pixels {
        let (low, high) = (r.min(g).min(b), r.max(g).max(b));
        coloured += usize::from(high - low > TINT);
        black += usize::from(high <= NOISE);
    }
    coloured > pixels.len() / 4 && black < pixels.len() / 20
}
