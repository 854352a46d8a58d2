//! A product of rounded operands. A block of the right one stays in the L2 cache, while strips of six
//! left rows pass by it in the L1 cache.

use std::cell::RefCell;

use multiversion::multiversion;
use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::lookahead::Lookahead;
use super::panels::{Block, Right};
use super::pieces;
use super::strip::{Multiplier, PANELS, ROWS, Strip};
use super::words::{Line, Scale, WORDS};
use crate::cpu::lanes::{self, LANES};
use crate::cpu::rows::Rows;

/// Left rows that are transposed together, where they need it: whole cache lines and whole strips.
const BAND: usize = 8 * ROWS;

#[derive(Default)]
struct Scratch {
    panels: Vec<Line>,
    transposed: Vec<f32>,
    upcoming: Vec<usize>,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

impl Multiplier {
    /// As [`Arithmetic::product`](super::Arithmetic::product).
    pub fn product(
        self,
        left: ArrayView2<f32>,
        right: Right,
        mut out: ArrayViewMut2<f32>,
        add: bool,
    ) {
        let depths = self.format.blocks(left.ncols()).enumerate();
        let blocks = pieces(out.ncols(), PANELS * LANES, 4 * LANES).flat_map(|cols| {
            depths.clone().map(move |(index, depth)| Block { index, depth, cols: cols.clone() })
        });
        let mut blocks = blocks.peekable();
        SCRATCH.with_borrow_mut(|Scratch { panels, transposed, upcoming }| {
            while let Some(block) = blocks.next() {
                let sweep = Sweep {
                    multiplier: self,
                    panels: right.panels(self.format, &block, panels, transposed),
                    left: left.slice(s![.., block.depth]),
                    out: out.slice_mut(s![.., block.cols]),
                    add: add || block.index > 0,
                    next: blocks
                        .peek()
                        .map(|next| right.lookahead(self.format, next))
                        .unwrap_or_default(),
                };
                run(sweep, transposed, upcoming);
            }
        });
    }
}

/// All left rows times one block.
struct Sweep<'a> {
    multiplier: Multiplier,
    left: ArrayView2<'a, f32>,
    panels: &'a [Line],
    out: ArrayViewMut2<'a, f32>,
    add: bool,
    /// The next block.
    next: Lookahead,
}

#[multiversion(targets = "simd")]
fn run(sweep: Sweep, transposed: &mut Vec<f32>, upcoming: &mut Vec<usize>) {
    let Sweep { multiplier, left, panels, mut out, add, next } = sweep;
    let (format, (height, depth), width) = (multiplier.format, left.dim(), out.ncols());
    let (words, pitch) = (format.words(depth), format.lines(depth));
    let (mut rows, mut sums) = ([[0; WORDS]; ROWS], [[Line([0; LANES]); PANELS]; ROWS]);
    let band_from = |top: usize| left.slice(s![height.min(top)..height.min(top + BAND), ..]);
    let (strips, all_out) = (height.div_ceil(ROWS), Lookahead::of(out.view()));
    let mut out = out.outer_iter_mut().filter_map(|row| row.into_slice());
    for top in (0..height).step_by(BAND) {
        let (band, next_band) =
            (Rows::or_copy(band_from(top), transposed), Lookahead::of(band_from(top + BAND)));
        for first in (0..band.len()).step_by(ROWS) {
            let (count, mut scales) = (ROWS.min(band.len() - first), [Scale::default(); ROWS]);
            for row in 0..count {
                scales[row] = format.encode_row(band.row(first + row), &mut rows[row]);
            }
            upcoming.clear();
            all_out.share((top + first) / ROWS, strips, upcoming);
            next_band.share(first / ROWS, BAND / ROWS, upcoming);
            next.share((top + first) / ROWS, strips, upcoming);
            multiplier.sum(Strip { rows: &rows, panels, pitch, words, upcoming, sums: &mut sums });
            for row in 0..count {
                let sums = &format.decode(&mut sums[row], scales[row], panels, pitch)[..width];
                let out = out.next().expect("the rows of a result are dense");
                if add { lanes::add_scaled(out, 1.0, sums) } else { out.copy_from_slice(sums) }
            }
        }
    }
}
