use candle_core::DType;

use super::elementwise::ROWS_PER_SUM;
use super::launch::WARP;
use super::{Gpu, Launch, OnGpu};
use crate::op::batch_norm::{
    BatchStatistics, ChannelNorm, EPS, MOMENTUM, NormaliseChannels, NormaliseChannelsBackward,
};
use crate::op::layer_norm::{NormaliseRows, NormaliseRowsBackward, RowNorm};
use crate::{Engine, Result};

/// Rows that a thread normalises at least, to pay for loading its channels' statistics.
const ROWS_PER_THREAD: usize = 4;

fn by_rows(name: &'static str, RowNorm { xs, weight, bias, eps }: &RowNorm) -> Launch {
    let launch = Launch::wide(name, 4, xs.width()).read(xs).read(weight).read(bias);
    launch.ints([xs.rows(), xs.width()]).field(*eps).padded().threads(xs.rows() * WARP)
}

impl OnGpu for NormaliseRows<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        by_rows("NormaliseRows", self.norm).write(&self.out).on(gpu)
    }
}

impl OnGpu for NormaliseRowsBackward<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, engine: &Engine) -> Result<()> {
        let xs = &self.norm.xs;
        let moments = self
            .to_affine
            .as_ref()
            .map(|_| engine.empty(&[xs.rows(), 2], DType::F32))
            .transpose()?;
        let launch = by_rows("NormaliseRowsBackward", self.norm).read(self.gradient);
        launch.write(&self.to_xs.array).write(&moments).flag(self.to_xs.add).on(gpu)?;

        let Some((to_weight, to_bias)) = &self.to_affine else { return Ok(()) };
        let launch = Launch::wide("RowAffineBackward", 8, xs.width())
            .read(xs)
            .read(self.gradient)
            .read(&moments);
        launch.write(to_weight).write(to_bias).columns(xs, ROWS_PER_SUM).on(gpu)
    }
}

impl OnGpu for BatchStatistics<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, engine: &Engine) -> Result<()> {
        let (xs, width) = (self.xs, self.xs.width());
        let sums = engine.zeros(&[2, width], DType::F32)?;
        Launch::wide("ChannelMoments", 8, width)
            .read(xs)
            .write(&sums)
            .columns(xs, ROWS_PER_SUM)
            .on(gpu)?;
        Launch::new("BatchStatistics")
            .read(xs)
            .read(&sums)
            .write(&self.mean)
            .write(&self.variance)
            .write(&self.running_mean)
            .write(&self.running_variance)
            .ints([xs.rows(), width])
            .field(MOMENTUM)
            .threads(width)
            .on(gpu)
    }
}

fn by_channels(name: &'static str, norm: &ChannelNorm, min_rows: usize) -> Launch {
    let arrays = [&norm.xs, &norm.mean, &norm.variance, &norm.weight, &norm.bias];
    let launch = arrays.into_iter().fold(Launch::wide(name, 8, norm.xs.width()), Launch::read);
    launch.columns(&norm.xs, min_rows).field(EPS).field(norm.floor()).padded()
}

impl OnGpu for NormaliseChannels<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        by_channels("NormaliseChannels", self.norm, ROWS_PER_THREAD).write(&self.out).on(gpu)
    }
}

impl OnGpu for NormaliseChannelsBackward<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, engine: &Engine) -> Result<()> {
        let sums = engine.zeros(&[2, self.norm.xs.width()], DType::F32)?;
        by_channels("ChannelAffineBackward", self.norm, ROWS_PER_SUM)
            .read(&self.gradient)
            .write(&sums)
            .on(gpu)?;
        let (to_weight, to_bias) = self.to_affine.unzip();
        by_channels("NormaliseChannelsBackward", self.norm, ROWS_PER_THREAD)
            .write(&self.gradient)
            .read(&sums)
            .write(&to_weight)
            .write(&to_bias)
            .field(if self.from_batch { (self.norm.xs.rows() as f32).recip() } else { 0.0 })
            .on(gpu)
    }
}
