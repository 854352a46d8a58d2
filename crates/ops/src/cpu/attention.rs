//! Attention in square tiles of scores, each of which stays in the L2 cache.

use std::ops::Range;

use multiversion::multiversion;
use ndarray::{ArrayView2, ArrayViewMut2, ArrayViewMut3, Axis, Zip, s};
use rayon::prelude::*;

use super::matmul::product;
use super::memory::{shaped, shaped_mut};
use super::{OnCpu, lanes};
use crate::op::attention::{Attended, Attention, AttentionBackward};
use crate::{Engine, Grid, Result};

const TILE: usize = 256;

fn tiles(tokens: usize) -> impl Iterator<Item = Range<usize>> {
    (0..tokens).step_by(TILE).map(move |start| start..tokens.min(start + TILE))
}

/// One head of one sample.
#[derive(Clone, Copy)]
struct Head<'a> {
    /// Queries, keys and values, each (tokens, head width).
    qkv: [ArrayView2<'a, f32>; 3],
    scale: f32,
    offsets: Option<(&'a [f32], Grid)>,
}

impl<'a> Head<'a> {
    fn of(attended: &'a Attended, sample: usize, head: usize) -> Self {
        let [batch, tokens, heads, width] = attended.sizes();
        let qkv = shaped(attended.qkv.floats(), (batch, tokens, 3, heads, width));
        let offsets = attended.offsets.as_ref();
        Self {
            qkv: [0, 1, 2].map(|part| qkv.slice_move(s![sample, .., part, head, ..])),
            scale: attended.scale(),
            offsets: offsets.map(|all| (&all.table.floats()[head * all.table.width()..], all.grid)),
        }
    }

    /// Adds their offsets' scores to those of one query with the keys from `first_key` on.
    #[inline(always)]
    fn add_offsets(self, query: usize, first_key: usize, scores: &mut [f32]) {
        let Some((table, grid)) = self.offsets else { return };
        for_each_run(grid, query, first_key..first_key + scores.len(), |keys, entries| {
            let pairs = scores[keys].iter_mut().zip(table[entries].iter().rev());
            pairs.for_each(|(score, entry)| *score += entry);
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

impl OnCpu for Attention {
    fn on_cpu(self, _: &Engine) -> Result<()> {
        let [batch, tokens, heads, width] = self.0.sizes();
        let Attended { mut mixed, mut log_sums, .. } = self.0.clone();
        let mut mixed = shaped_mut(mixed.floats_mut(), (batch, tokens, heads, width));
        let mut log_sums = shaped_mut(log_sums.floats_mut(), (batch, heads, tokens));
        let samples = Zip::indexed(mixed.outer_iter_mut()).and(log_sums.outer_iter_mut());
        samples.par_for_each(|sample, mut mixed, mut log_sums| {
            let heads = Zip::indexed(mixed.axis_iter_mut(Axis(1))).and(log_sums.outer_iter_mut());
            heads.par_for_each(|head, mut mixed, log_sums| {
                let head = Head::of(&self.0, sample, head);
                let log_sums = log_sums.into_slice().expect("tokens are the last axis");
                let tasks = mixed.axis_chunks_iter_mut(Axis(0), TILE).into_par_iter();
                let tasks = tasks.zip(log_sums.par_chunks_mut(TILE)).enumerate();
                tasks.for_each(|(task, (mixed, log_sums))| {
                    attend(head, task * TILE, mixed, log_sums)
                });
            });
        });
        Ok(())
    }
}

/// One tile of queries. The softmax runs along with the keys, against the largest score so far.
#[multiversion(targets = "simd")]
fn attend(head: Head, first: usize, mut mixed: ArrayViewMut2<f32>, log_sums: &mut [f32]) {
    let ([queries, keys, values], (count, width)) = (head.qkv, mixed.dim());
    let queries = &queries.slice(s![first..first + count, ..]) * head.scale;
    let mut scores = vec![0.0; count * TILE.min(keys.nrows())];
    let (mut sums, mut largest) = (vec![0.0; count], vec![f32::MIN; count]);
    let mut weighted = vec![0.0; count * width];
    for tile in tiles(keys.nrows()) {
        let (shape, scores) = ((count, tile.len()), &mut scores[..count * tile.len()]);
        product(
            queries.view(),
            keys.slice(s![tile.clone(), ..]).t(),
            shaped_mut(scores, shape),
            false,
        );
        let rows = scores.chunks_exact_mut(tile.len()).zip(weighted.chunks_exact_mut(width));
        for (query, (scores, weighted)) in rows.enumerate() {
            head.add_offsets(first + query, tile.start, scores);
            let peak = lanes::max(scores, largest[query]);
            for score in scores.iter_mut() {
                *score = lanes::exp(*score - peak);
            }
            let shrink = lanes::exp(largest[query] - peak);
            for value in weighted {
                *value *= shrink;
            }
            (sums[query], largest[query]) = (sums[query] * shrink + lanes::sum(scores), peak);
        }
        let out = shaped_mut(&mut weighted, (count, width));
        product(shaped(scores, shape), values.slice(s![tile, ..]), out, true);
    }
    for (query, (mut out, weighted)) in
        mixed.outer_iter_mut().zip(weighted.chunks_exact(width)).enumerate()
    {
        out.iter_mut().zip(weighted).for_each(|(out, value)| *out = value / sums[query]);
        log_sums[query] = largest[query] + sums[query].ln();
    }
}

impl OnCpu for AttentionBackward<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let sizes @ [batch, tokens, heads, width] = self.forward.sizes();
        let gradient = shaped(self.gradient.floats(), sizes);
        let mixed = shaped(self.forward.mixed.floats(), sizes);
        let mut to_qkv = shaped_mut(self.to_qkv.floats_mut(), (batch, tokens, 3, heads, width));
        let entries = self.to_table.as_ref().map_or(0, |table| table.width());
        let to_table = self.to_table.as_mut().map_or(&mut [][..], |table| table.floats_mut());
        let mut to_table = shaped_mut(to_table, (batch, heads, entries));
        let samples = Zip::indexed(to_qkv.outer_iter_mut()).and(to_table.outer_iter_mut());
        samples.par_for_each(|sample, mut to_qkv, mut to_table| {
            let each = Zip::indexed(to_qkv.axis_iter_mut(Axis(2))).and(to_table.outer_iter_mut());
            each.par_for_each(|head, to_qkv, to_table| {
                let at = s![sample, .., head, ..];
                let log_sums = &self.forward.log_sums.floats()[(sample * heads + head) * tokens..];
                let (head, to_table) =
                    (Head::of(self.forward, sample, head), to_table.into_slice());
                let (gradient, mixed) = (gradient.slice(at), mixed.slice(at));
                attend_backward(
                    head,
                    gradient,
                    mixed,
                    log_sums,
                    to_qkv,
                    to_table.unwrap_or_default(),
                );
            });
        });
        Ok(())
    }
}

/// `to_qkv` is (tokens, 3, head width), and `to_table` is empty unless the table trains.
#[multiversion(targets = "simd")]
fn attend_backward(
    head: Head,
    gradient: ArrayView2<f32>,
    mixed: ArrayView2<f32>,
    log_sums: &[f32],
    mut to_qkv: ArrayViewMut3<f32>,
    to_table: &mut [f32],
) {
    let ([queries, keys, values], scale, tokens) = (head.qkv, head.scale, gradient.nrows());
    let queries = &queries * scale;
    let along: Vec<f32> =
        gradient.outer_iter().zip(mixed.outer_iter()).map(|(a, b)| a.dot(&b)).collect();
    let side = TILE.min(tokens);
    let (mut shares, mut slopes) = (vec![0.0; side * side], vec![0.0; side * side]);
    for (cols, rows) in
        tiles(tokens).flat_map(|cols| tiles(tokens).map(move |rows| (cols.clone(), rows)))
    {
        let (shape, len) = ((rows.len(), cols.len()), rows.len() * cols.len());
        let (shares, slopes) = (&mut shares[..len], &mut slopes[..len]);
        let (at_rows, at_cols) = (s![rows.clone(), ..], s![cols.clone(), ..]);
        let (queries, gradient) = (queries.slice(at_rows), gradient.slice(at_rows));
        let (keys, values) = (keys.slice(at_cols), values.slice(at_cols));
        product(queries, keys.t(), shaped_mut(shares, shape), false);
        product(gradient, values.t(), shaped_mut(slopes, shape), false);
        let lines = shares.chunks_exact_mut(shape.1).zip(slopes.chunks_exact_mut(shape.1));
        for (query, (shares, slopes)) in rows.clone().zip(lines) {
            let (log_sum, along) = (log_sums[query], along[query]);
            head.add_offsets(query, cols.start, shares);
            for (share, slope) in shares.iter_mut().zip(&mut *slopes) {
                *share = lanes::exp(*share - log_sum);
                *slope = *share * (*slope - along);
            }
            if let Some((_, grid)) = head.offsets.filter(|_| !to_table.is_empty()) {
                for_each_run(grid, query, cols.clone(), |keys, entries| {
                    let pairs = to_table[entries].iter_mut().rev().zip(&slopes[keys]);
                    pairs.for_each(|(sum, slope)| *sum += slope);
                });
            }
        }
        let (shares, slopes) = (shaped(shares, shape), shaped(slopes, shape));
        product(slopes, keys, to_qkv.slice_mut(s![rows.clone(), 0, ..]), cols.start > 0);
        product(slopes.t(), queries, to_qkv.slice_mut(s![cols.clone(), 1, ..]), rows.start > 0);
        product(shares.t(), gradient, to_qkv.slice_mut(s![cols, 2, ..]), rows.start > 0);
    }
    to_qkv.slice_mut(s![.., 0, ..]).mapv_inplace(|slope| slope * scale);
}
