use multiversion::multiversion;
use rayon::prelude::*;

use super::OnCpu;
use crate::op::rotary::Rotate;
use crate::{Engine, Result};

impl OnCpu for Rotate<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let [_, tokens, _, heads, width] = self.qkv.axes("rotary positions")?;
        let (packed, sign) = (3 * heads * width, if self.backward { -1.0 } else { 1.0 });
        self.qkv.floats_mut().par_chunks_mut(tokens * packed).for_each(|sample| {
            let cells = sample.par_chunks_mut(packed).skip(tokens - self.turns.rows());
            cells.zip(self.turns.floats().par_chunks(width)).with_min_len(32).for_each(
                |(token, turns)| turn_heads(&mut token[..2 * heads * width], turns, sign),
            );
        });
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn turn_heads(heads: &mut [f32], turns: &[f32], sign: f32) {
    let (cosines, sines) = turns.split_at(turns.len() / 2);
    for head in heads.chunks_exact_mut(turns.len()) {
        let (xs, ys) = head.split_at_mut(cosines.len());
        for ((x, y), (cosine, sine)) in xs.iter_mut().zip(ys).zip(cosines.iter().zip(sines)) {
            (*x, *y) = (*x * cosine - *y * sine * sign, *y * cosine + *x * sine * sign);
        }
    }
}
