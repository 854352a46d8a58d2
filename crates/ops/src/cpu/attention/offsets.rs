//! BEiT's learnt scores, read from their table row by row.

use std::ops::Range;

use crate::Grid;

/// One head's table.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub entries: &'a [f32],
    pub grid: Grid,
}

impl Table<'_> {
    /// Adds their offsets' scores to those of one query with the keys from `first_key` on.
    #[inline(always)]
    pub fn add_to(self, query: usize, first_key: usize, scores: &mut [f32]) {
        for_each_run(self.grid, query, first_key..first_key + scores.len(), |keys, entries| {
            let pairs = scores[keys].iter_mut().zip(self.entries[entries].iter().rev());
            pairs.for_each(|(score, entry)| *score += entry);
        });
    }

    /// Adds the `slopes` of those scores to the table's gradient.
    #[inline(always)]
    pub fn pass_back(self, query: usize, first_key: usize, slopes: &[f32], to_table: &mut [f32]) {
        for_each_run(self.grid, query, first_key..first_key + slopes.len(), |keys, entries| {
            let pairs = to_table[entries].iter_mut().rev().zip(&slopes[keys]);
            pairs.for_each(|(sum, slope)| *sum += slope);
        });
    }
}

/// Calls `visit` with runs of `keys`, counted from their start, and the entries that `query` has for
/// them, which lie in the opposite order.
#[inline(always)]
fn for_each_run(
    grid: Grid,
    query: usize,
    keys: Range<usize>,
    mut visit: impl FnMut(Range<usize>, Range<usize>),
) {
    let (offsets, mut key) = (grid.offsets(), keys.start);
    let code = |cell: usize| cell / grid.cols * offsets.cols + cell % grid.cols;
    while key < keys.end {
        let (entry, len) = match (query, key) {
            (0, 0) => (offsets.cells() + 2, 1),
            (_, 0) => (offsets.cells() + 1, 1),
            (0, _) => (offsets.cells(), 1),
            _ => {
                let rest_of_row = grid.cols - (key - 1) % grid.cols;
                (
                    offsets.cells() / 2 + code(query - 1) - code(key - 1),
                    rest_of_row.min(keys.end - key),
                )
            }
        };
        visit(key - keys.start..key - keys.start + len, entry + 1 - len..entry + 1);
        key += len;
    }
}
