//! The backward pass computes each tile's scores again. A task is one tile of keys.

use multiversion::multiversion;
use ndarray::{Array1, Array2, ArrayViewMut2, Axis, Zip, s};
use rayon::prelude::*;

use super::{Head, TILE, UNIT, dense};
use crate::cpu::lanes::fma;
use crate::cpu::memory::{shaped, shaped_mut};
use crate::cpu::product::{piece_len, pieces};
use crate::cpu::{OnCpu, rows};
use crate::op::attention::AttentionBackward;
use crate::{Engine, Result};

/// What comes back to one head.
struct Incoming<'a> {
    /// The output's gradient, (tokens, head width).
    gradient: Array2<f32>,
    /// The scaled queries and that gradient, transposed.
    transposed: [Array2<f32>; 2],
    /// Each token's gradient times its output.
    along: Vec<f32>,
    log_sums: &'a [f32],
    /// The entries of the table, if it trains.
    entries: usize,
}

impl OnCpu for AttentionBackward<'_> {
    fn on_cpu(mut self, engine: &Engine) -> Result<()> {
        let sizes @ [batch, tokens, heads, width] = self.forward.sizes();
        let gradient = shaped(self.gradient.floats(), sizes);
        let mixed = shaped(self.forward.mixed.floats(), sizes);
        let mut to_qkv = shaped_mut(self.to_qkv.floats_mut(), (batch, tokens, 3, heads, width));
        let entries = self.to_table.as_ref().map_or(0, |table| table.width());
        let to_table = self.to_table.as_mut().map_or(&mut [][..], |table| table.floats_mut());
        let mut to_table = shaped_mut(to_table, (batch, heads, entries));
        let side = piece_len(tokens, TILE, UNIT);
        let samples = Zip::indexed(to_qkv.outer_iter_mut()).and(to_table.outer_iter_mut());
        samples.par_for_each(|sample, mut to_qkv, mut to_table| {
            let each = Zip::indexed(to_qkv.axis_iter_mut(Axis(2))).and(to_table.outer_iter_mut());
            each.par_for_each(|index, mut to_qkv, mut to_table| {
                let (head, at) =
                    (Head::of(self.forward, engine, sample, index), s![sample, .., index, ..]);
                let gradient = dense(gradient.slice(at));
                let pairs = gradient.outer_iter().zip(mixed.slice(at).into_outer_iter());
                let incoming = Incoming {
                    along: pairs.map(|(a, b)| a.dot(&b)).collect(),
                    transposed: [dense(head.queries.t()), dense(gradient.t())],
                    gradient,
                    log_sums: &self.forward.log_sums.floats()[(sample * heads + index) * tokens..],
                    entries,
                };
                let tasks = to_qkv.axis_chunks_iter_mut(Axis(0), side).into_par_iter().enumerate();
                let shares = tasks.map(|(task, mut to_qkv)| {
                    let (to_keys, to_values) =
                        to_qkv.multi_slice_mut((s![.., 1, ..], s![.., 2, ..]));
                    pass_back(&head, &incoming, task * side, [to_keys, to_values])
                });
                let shares = shares.collect::<Vec<_>>().into_iter();
                if let Some(sums) = shares.reduce(|a, b| (a.0 + b.0, a.1 + b.1)) {
                    to_qkv.slice_mut(s![.., 0, ..]).assign(&(sums.0 * self.forward.scale()));
                    to_table += &sums.1;
                }
            });
        });
        Ok(())
    }
}

/// Writes the gradients of the keys and the values from `first` on, and returns their shares of
/// those of the scaled queries and of the table.
#[multiversion(targets = "simd")]
fn pass_back(
    head: &Head,
    incoming: &Incoming,
    first: usize,
    out: [ArrayViewMut2<f32>; 2],
) -> (Array2<f32>, Array1<f32>) {
    let ((tokens, width), count) = (head.queries.dim(), out[0].nrows());
    let [keys, values] = [1, 2].map(|part| head.qkv[part].slice(s![first..first + count, ..]));
    let (keys, keys_across, values_across) = (dense(keys), dense(keys.t()), dense(values.t()));
    let (mut to_queries, mut to_table) =
        (Array2::zeros((tokens, width)), vec![0.0; incoming.entries]);
    let mut sums_across = [(); 2].map(|()| Array2::zeros((width, count)));
    let [mut shares, mut slopes] =
        [(); 2].map(|()| vec![0.0; piece_len(tokens, TILE, UNIT) * count]);
    for rows in pieces(tokens, TILE, UNIT) {
        let (shape, at) = ((rows.len(), count), s![rows.clone(), ..]);
        let (shares, slopes) = (&mut shares[..shape.0 * count], &mut slopes[..shape.0 * count]);
        head.arithmetic.product(
            head.queries.slice(at),
            keys_across.view(),
            shaped_mut(shares, shape),
            false,
        );
        head.arithmetic.product(
            incoming.gradient.slice(at),
            values_across.view(),
            shaped_mut(slopes, shape),
            false,
        );
        let lines = shares.chunks_exact_mut(count).zip(slopes.chunks_exact_mut(count));
        for (query, (shares, slopes)) in rows.clone().zip(lines) {
            let (log_sum, along) = (incoming.log_sums[query], incoming.along[query]);
            if let Some(table) = head.table {
                table.add_to(query, first, shares);
            }
            for (share, slope) in shares.iter_mut().zip(&mut *slopes) {
                *share = fma!().exp(*share - log_sum);
                *slope = *share * (*slope - along);
            }
            if let Some(table) = head.table.filter(|_| incoming.entries > 0) {
                table.pass_back(query, first, slopes, &mut to_table);
            }
        }
        let (shares, slopes) = (shaped(shares, shape), shaped(slopes, shape));
        head.arithmetic.product(slopes, keys.view(), to_queries.slice_mut(at), false);
        // Summed as transposes, so that no tile of scores has to be read across.
        for ((left, right), sum) in
            incoming.transposed.iter().zip([slopes, shares]).zip(&mut sums_across)
        {
            head.arithmetic.product(left.slice(s![.., rows.clone()]), right, sum.view_mut(), true);
        }
    }
    out.into_iter().zip(&sums_across).for_each(|(out, sum)| rows::assign(out, sum.t()));
    (to_queries, to_table.into())
}
