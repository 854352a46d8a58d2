//! Attention in square tiles of scores, each of which stays in the L2 cache.

mod backward;
mod offsets;

use multiversion::multiversion;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Zip, s};
use rayon::prelude::*;

use self::offsets::Table;
use super::lanes::fma;
use super::memory::{shaped, shaped_mut};
use super::product::{Arithmetic, piece_len, pieces};
use super::{OnCpu, lanes, rows};
use crate::op::attention::{Attended, Attention};
use crate::{Engine, Result};

/// The longest side of a tile, and what divides all sides but the last.
const TILE: usize = 288;
const UNIT: usize = 16;

/// One head of one sample. It has copies of its rows: among those of the other heads they can lie a
/// power of two apart, and then they evict each other from the cache.
struct Head<'a> {
    /// (tokens, head width), with the scale of the scores.
    queries: Array2<f32>,
    /// Where the queries, the keys and the values lie.
    qkv: [ArrayView2<'a, f32>; 3],
    table: Option<Table<'a>>,
    arithmetic: Arithmetic,
}

impl<'a> Head<'a> {
    fn of(attended: &'a Attended, engine: &Engine, sample: usize, head: usize) -> Self {
        let [batch, tokens, heads, width] = attended.sizes();
        let qkv = shaped(attended.qkv.floats(), (batch, tokens, 3, heads, width));
        let qkv = [0, 1, 2].map(|part| qkv.slice_move(s![sample, .., part, head, ..]));
        let table = attended.offsets.as_ref().map(|all| Table {
            entries: &all.table.floats()[head * all.table.width()..],
            grid: all.grid,
        });
        let queries = dense(qkv[0]) * attended.scale();
        Self { queries, qkv, table, arithmetic: Arithmetic::of(engine.dtype()) }
    }
}

fn dense(view: ArrayView2<f32>) -> Array2<f32> {
    let mut copy = Array2::zeros(view.dim());
    rows::assign(copy.view_mut(), view);
    copy
}

/// A tile of keys, transposed, and its values.
struct Known {
    first: usize,
    keys: Array2<f32>,
    values: Array2<f32>,
}

impl OnCpu for Attention {
    fn on_cpu(self, engine: &Engine) -> Result<()> {
        let [batch, tokens, heads, width] = self.0.sizes();
        let Attended { mut mixed, mut log_sums, .. } = self.0.clone();
        let mut mixed = shaped_mut(mixed.floats_mut(), (batch, tokens, heads, width));
        let mut log_sums = shaped_mut(log_sums.floats_mut(), (batch, heads, tokens));
        let side = piece_len(tokens, TILE, UNIT);
        let samples = Zip::indexed(mixed.outer_iter_mut()).and(log_sums.outer_iter_mut());
        samples.par_for_each(|sample, mut mixed, mut log_sums| {
            let heads = Zip::indexed(mixed.axis_iter_mut(Axis(1))).and(log_sums.outer_iter_mut());
            heads.par_for_each(|head, mut mixed, log_sums| {
                let head @ Head { qkv: [_, keys, values], .. } =
                    &Head::of(&self.0, engine, sample, head);
                let known = pieces(tokens, TILE, UNIT).map(|tile| Known {
                    first: tile.start,
                    keys: dense(keys.slice(s![tile.clone(), ..]).t()),
                    values: dense(values.slice(s![tile, ..])),
                });
                let known: Vec<Known> = known.collect();
                let log_sums = log_sums.into_slice().expect("tokens are the last axis");
                let tasks = mixed.axis_chunks_iter_mut(Axis(0), side).into_par_iter();
                tasks.zip(log_sums.par_chunks_mut(side)).enumerate().for_each(
                    |(task, (mixed, log_sums))| attend(head, &known, task * side, mixed, log_sums),
                );
            });
        });
        Ok(())
    }
}

/// One tile of queries. The softmax runs along with the keys, against the largest score so far.
#[multiversion(targets = "simd")]
fn attend(
    head: &Head,
    known: &[Known],
    first: usize,
    mut mixed: ArrayViewMut2<f32>,
    log_sums: &mut [f32],
) {
    let (count, width) = mixed.dim();
    let queries = head.queries.slice(s![first..first + count, ..]);
    let mut scores = vec![0.0; count * known[0].keys.ncols()];
    let (mut sums, mut largest) = (vec![0.0; count], vec![f32::MIN; count]);
    let mut weighted = vec![0.0; count * width];
    for tile in known {
        let shape = (count, tile.keys.ncols());
        let scores = &mut scores[..count * shape.1];
        head.arithmetic.product(queries, tile.keys.view(), shaped_mut(scores, shape), false);
        let rows = scores.chunks_exact_mut(shape.1).zip(weighted.chunks_exact_mut(width));
        for (query, (scores, weighted)) in rows.enumerate() {
            if let Some(table) = head.table {
                table.add_to(first + query, tile.first, scores);
            }
            let peak = lanes::max(scores, largest[query]);
            for score in scores.iter_mut() {
                *score = fma!().exp(*score - peak);
            }
            let shrink = fma!().exp(largest[query] - peak);
            for value in weighted {
                *value *= shrink;
            }
            (sums[query], largest[query]) = (sums[query] * shrink + lanes::sum(scores), peak);
        }
        let out = shaped_mut(&mut weighted, (count, width));
        head.arithmetic.product(shaped(scores, shape), tile.values.view(), out, true);
    }
    for (query, (out, weighted)) in
        mixed.outer_iter_mut().zip(weighted.chunks_exact(width)).enumerate()
    {
        let out = out.into_slice().expect("channels are the last axis");
        out.iter_mut().zip(weighted).for_each(|(out, value)| *out = value / sums[query]);
        log_sums[query] = largest[query] + sums[query].ln();
    }
}
