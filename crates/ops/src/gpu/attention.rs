//! Attention: in tiles on tensor cores for bf16 heads of 64 channels, which every ViT has; and
//! otherwise, or with relative positions, as batched products around a softmax, one sample at a time.

use candle_core::DType;

use super::launch::WARP;
use super::{Gpu, Launch, OnGpu, Product};
use crate::op::attention::{Attended, Attention, AttentionBackward};
use crate::op::rotary::Rotate;
use crate::{Array, Engine, Grid, Result};

const TILE: usize = 64;
const TILE_THREADS: usize = 128;
/// CUDA's limit on the second axis of a launch.
const MAX_BLOCKS_DOWN: usize = 65_535;

impl Attended {
    fn is_tiled(&self) -> bool {
        let [batch, _, heads, _] = self.sizes();
        batch * heads <= MAX_BLOCKS_DOWN
            && self.qkv.dtype() == DType::BF16
            && self.qkv.width() == TILE
            && self.offsets.is_none()
    }

    /// Finishes an `Attended` whose arrays have been given.
    fn tiles(&self, launch: Launch, roles: usize) -> Launch {
        let [batch, tokens, heads, _] = self.sizes();
        let launch = launch.ints([tokens, heads]).field(self.scale()).padded();
        launch.blocks([tokens.div_ceil(TILE), batch * heads, roles], TILE_THREADS)
    }

    /// Room for one sample's scores: (heads, tokens, tokens).
    fn scores(&self, engine: &Engine, dtype: DType) -> Result<Array> {
        let [_, tokens, heads, _] = self.sizes();
        engine.empty(&[heads, tokens, tokens], dtype)
    }

    fn over_rows(&self, launch: Launch) -> Launch {
        let [_, tokens, heads, _] = self.sizes();
        let offsets = self.offsets.as_ref();
        let launch = launch.read(offsets.map(|offsets| &offsets.table));
        let launch = launch.grid(offsets.map_or(Grid::new(0, 0), |offsets| offsets.grid));
        launch.ints([heads * tokens, tokens]).field(self.scale()).threads(heads * tokens * WARP)
    }
}

/// One sample of (batch, tokens, heads, width), as (heads, tokens, width).
fn by_head(array: &Array, sample: usize) -> Result<Array> {
    array.index(0, sample)?.permute(&[1, 0, 2])
}

fn parts(qkv: &Array, sample: usize) -> Result<[Array; 3]> {
    let part = |index| by_head(&qkv.index(2, index)?, sample);
    Ok([part(0)?, part(1)?, part(2)?])
}

fn transposed(stack: &Array) -> Result<Array> {
    stack.permute(&[0, 2, 1])
}

impl OnGpu for Attention {
    fn on_gpu(self, gpu: &dyn Gpu, engine: &Engine) -> Result<()> {
        let all @ Attended { qkv, mixed, log_sums, .. } = &self.0;
        if all.is_tiled() {
            return all
                .tiles(Launch::new("TiledAttention").read(qkv).write(log_sums), 1)
                .write(mixed)
                .on(gpu);
        }
        let (scores, shares) = (all.scores(engine, DType::F32)?, all.scores(engine, qkv.dtype())?);
        for sample in 0..mixed.dims()[0] {
            let [queries, keys, values] = parts(qkv, sample)?;
            gpu.multiply(Product::new(&queries, &transposed(&keys)?, &scores)?, engine)?;
            all.over_rows(
                Launch::new("Softmax")
                    .read(&scores)
                    .write(&shares)
                    .write(&log_sums.index(0, sample)?),
            )
            .on(gpu)?;
            gpu.multiply(Product::new(&shares, &values, &by_head(mixed, sample)?)?, engine)?;
        }
        Ok(())
    }
}

impl OnGpu for AttentionBackward<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, engine: &Engine) -> Result<()> {
        let (all @ Attended { qkv, mixed, log_sums, .. }, gradient) = (self.forward, self.gradient);
        let along = engine.empty(log_sums.dims(), DType::F32)?;
        let launch =
            Launch::wide("AlongOutput", 8, mixed.width()).read(mixed).read(gradient).write(&along);
        launch.ints(all.sizes()).threads(8 * mixed.rows()).on(gpu)?;
        if all.is_tiled() {
            let launch =
                all.tiles(Launch::new("TiledAttentionBackward").read(qkv).read(log_sums), 2);
            return launch.read(gradient).read(&along).write(&self.to_qkv).on(gpu);
        }

        let (scores, by_shares) =
            (all.scores(engine, DType::F32)?, all.scores(engine, DType::F32)?);
        let (shares, by_scores) =
            (all.scores(engine, qkv.dtype())?, all.scores(engine, qkv.dtype())?);
        let multiply = |left: &Array, right: &Array, out: &Array| {
            gpu.multiply(Product::new(left, right, out)?, engine)
        };
        for sample in 0..mixed.dims()[0] {
            let ([queries, keys, values], gradient) =
                (parts(qkv, sample)?, by_head(gradient, sample)?);
            multiply(&queries, &transposed(&keys)?, &scores)?;
            multiply(&gradient, &transposed(&values)?, &by_shares)?;
            let launch = Launch::new("SoftmaxBackward").read(&scores).read(&by_shares);
            let launch = launch.read(&log_sums.index(0, sample)?).read(&along.index(0, sample)?);
            let to_table = self.to_table.as_ref().map(|all| all.index(0, sample)).transpose()?;
            all.over_rows(launch.write(&shares).write(&by_scores).write(to_table.as_ref()))
                .on(gpu)?;

            let [to_queries, to_keys, to_values] = parts(&self.to_qkv, sample)?;
            multiply(&by_scores, &keys, &to_queries)?;
            multiply(&transposed(&by_scores)?, &queries, &to_keys)?;
            multiply(&transposed(&shares)?, &gradient, &to_values)?;
        }
        Ok(())
    }
}

impl OnGpu for Rotate<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let [batch, tokens, _, heads, width] = self.qkv.axes("rotary positions")?;
        let launch = Launch::wide("Rotate", 8, width / 2).write(&self.qkv).read(self.turns);
        launch
            .ints([batch, tokens, self.turns.rows(), heads, width / 2])
            .field(if self.backward { -1f32 } else { 1.0 })
            .packs(batch * heads * self.turns.len())
            .on(gpu)
    }
}
