//! The connected parts of a mask.

use std::cmp::Reverse;
use std::ops::Range;

use padcod_data::{Mask, is_above};

/// A part under this share of the largest is a speck.
const SPECK: f64 = 0.02;
const MAX_REGIONS: usize = 100;

/// A connected part of a mask, with its box in the upright photo's pixels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The box's columns.
    pub x: Range<usize>,
    /// Its rows.
    pub y: Range<usize>,
    /// The pixels of the part itself.
    pub pixels: usize,
}

/// What lies above a threshold in a mask.
#[derive(Clone, Debug, PartialEq)]
pub struct Regions {
    /// Its share of the frame.
    pub area: f64,
    /// Its parts, largest first: at most 100, and none under a fiftieth of the largest.
    pub parts: Vec<Region>,
}

impl Regions {
    /// The parts whose probability is above `threshold`. Pixels that touch at a corner are connected.
    pub fn of(mask: &Mask, threshold: f64) -> Self {
        let (is_object, mut forest) = (is_above(threshold), Forest::default());
        let pixels = mask.pixels();
        let mut above: Vec<(Range<usize>, usize)> = Vec::new();
        for (y, row) in pixels.rows().into_iter().enumerate() {
            let (row, mut runs, mut end) = (row.to_vec(), Vec::new(), 0);
            for run in row.chunk_by(|&a, &b| is_object(a) == is_object(b)) {
                let x = end..end + run.len();
                end = x.end;
                if is_object(run[0]) {
                    let near = &above[above.partition_point(|(other, _)| other.end < x.start)..];
                    let touched = near.iter().take_while(|(other, _)| other.start <= x.end);
                    let region = Region { x: x.clone(), y: y..y + 1, pixels: x.len() };
                    runs.push((x.clone(), forest.add(region, touched.map(|(_, part)| *part))));
                }
            }
            above = runs;
        }
        let mut parts = forest.into_roots();
        parts.sort_by_key(|part| Reverse(part.pixels));
        let area = parts.iter().map(|part| part.pixels).sum::<usize>() as f64 / pixels.len() as f64;
        let least = parts.first().map_or(0.0, |largest| SPECK * largest.pixels as f64);
        parts.truncate(parts.partition_point(|part| part.pixels as f64 >= least).min(MAX_REGIONS));
        parts.shrink_to_fit();
        Self { area, parts }
    }
}

impl Region {
    fn absorb(&mut self, other: &Self) {
        let span = |a: &Range<usize>, b: &Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        (self.x, self.y) = (span(&self.x, &other.x), span(&self.y, &other.y));
        self.pixels += other.pixels;
    }
}

/// Regions, each with the one that it has become part of, or else itself.
#[derive(Default)]
struct Forest(Vec<(usize, Region)>);

impl Forest {
    /// Joins a run and the regions that it touches into one, and returns that.
    fn add(&mut self, run: Region, mut touched: impl Iterator<Item = usize>) -> usize {
        let Some(root) = touched.next().map(|first| self.root(first)) else {
            self.0.push((self.0.len(), run));
            return self.0.len() - 1;
        };
        self.0[root].1.absorb(&run);
        for other in touched {
            let other = self.root(other);
            if let Ok([(_, whole), (parent, part)]) = self.0.get_disjoint_mut([root, other]) {
                whole.absorb(part);
                *parent = root;
            }
        }
        root
    }

    fn root(&mut self, mut index: usize) -> usize {
        while self.0[index].0 != index {
            self.0[index].0 = self.0[self.0[index].0].0;
            index = self.0[index].0;
        }
        index
    }

    fn into_roots(self) -> Vec<Region> {
        let roots = self.0.into_iter().enumerate().filter(|(index, (parent, _))| index == parent);
        roots.map(|(_, (_, region))| region).collect()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    #[test]
    fn arms_that_meet_lower_down_or_at_a_corner_are_one_part() {
        let rows = [b"#.#.#..#", b"#.#.#...", b".#.##.+.", b"......++"];
        let level = |(y, x): (usize, usize)| match rows[y][x] {
            b'#' => 255,
            b'+' => 128,
            _ => 127,
        };
        let mask = Mask::from(Array2::from_shape_fn((4, 8), level));
        let region = |x, y, pixels| Region { x, y, pixels };
        let parts = vec![region(0..5, 0..3, 9), region(6..8, 2..4, 3), region(7..8, 0..1, 1)];
        assert_eq!(Regions::of(&mask, 0.5), Regions { area: 13.0 / 32.0, parts });
        assert_eq!(Regions::of(&mask, 0.6).parts.len(), 2);
        assert_eq!(Regions::of(&mask, 0.4).parts, [region(0..8, 0..4, 32)]);
    }

    #[test]
    fn a_speck_counts_towards_the_area_but_has_no_box() {
        let mask =
            Array2::from_shape_fn((10, 10), |(y, x)| 255 * u8::from(y < 6 || (y, x) == (9, 9)));
        let Regions { area, parts } = Regions::of(&mask.into(), 0.5);
        assert_eq!((area, parts.len()), (0.61, 1));
    }
}
