//! The nearest object pixel of every pixel: an exact Euclidean feature transform in linear time,
//! by columns and then by rows (Meijster, Roerdink and Hesselink, 2000).
//!
//! Among equally near pixels the smallest column wins, then the smallest row, as in SciPy.

use std::ops::Range;

use crate::{Maps, is_object};

/// Marks a column in which no object pixel has been seen.
const NONE: u32 = u32::MAX;

/// An object pixel, and the first column of the current row to which it is the nearest.
#[derive(Clone, Copy)]
struct Site {
    row: usize,
    column: usize,
    /// Its squared distance from the row's first pixel.
    offset: i64,
    from: i64,
}

pub(crate) struct NearestObject {
    /// `(H, W)`: the row of the nearest object pixel within the same column.
    nearest_rows: Vec<u32>,
    width: usize,
    envelope: Vec<Site>,
}

impl NearestObject {
    pub fn new(maps: &Maps) -> Self {
        let width = maps.width;
        let mut nearest_rows = Vec::with_capacity(maps.mask.len());
        let mut above = vec![NONE; width];
        for (y, (_, mask)) in (0..).zip(maps.rows()) {
            for (above, &byte) in above.iter_mut().zip(mask) {
                *above = if is_object(byte) { y } else { *above };
            }
            nearest_rows.extend_from_slice(&above);
        }

        let mut below = vec![NONE; width];
        for (y, rows) in nearest_rows.chunks_exact_mut(width).enumerate().rev() {
            let y = y as u32;
            for (nearest, below) in rows.iter_mut().zip(&mut below) {
                let above = *nearest;
                *below = if above == y { y } else { *below };
                let below_wins = below.abs_diff(y) < above.abs_diff(y);
                *nearest = if below_wins { *below } else { above };
            }
        }
        Self { nearest_rows, width, envelope: Vec::with_capacity(width) }
    }

    /// Cuts row `y` into runs of columns that share a nearest object pixel, given as
    /// (row, column).
    pub fn runs(&mut self, y: usize) -> impl Iterator<Item = (Range<usize>, (usize, usize))> {
        self.build_envelope(y);
        let mut end = self.width;
        self.envelope.iter().rev().map(move |site| {
            let start = site.from as usize;
            let columns = start..std::mem::replace(&mut end, start);
            (columns, (site.row, site.column))
        })
    }

    /// The lower envelope of the parabolas `(x - column)² + (y - row)²`, one for each column.
    fn build_envelope(&mut self, y: usize) {
        self.envelope.clear();
        let rows = &self.nearest_rows[y * self.width..][..self.width];
        for (column, &row) in rows.iter().enumerate().filter(|&(_, &row)| row != NONE) {
            let mut site = Site {
                row: row as usize,
                column,
                offset: (column as i64).pow(2) + (i64::from(row) - y as i64).pow(2),
                from: 0,
            };
            while let Some(last) = self.envelope.last() {
                // The new site is strictly nearer where `slope * x > gap`.
                let gap = site.offset - last.offset;
                let slope = 2 * (column - last.column) as i64;
                if slope * last.from <= gap {
                    // Neighbouring columns are the rule, and a shift is cheaper than a division.
                    site.from = 1 + if slope == 2 { gap >> 1 } else { gap / slope };
                    break;
                }
                self.envelope.pop();
            }
            if site.from < self.width as i64 {
                self.envelope.push(site);
            }
        }
    }
}
