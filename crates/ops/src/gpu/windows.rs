use super::{Gpu, Launch, OnGpu};
use crate::op::convolution::{Convolution, Fold, Unfold};
use crate::op::depthwise::{Depthwise, DepthwiseTapsBackward};
use crate::op::max_pool::{MaxPool, MaxPoolBackward};
use crate::{Array, Engine, Grid, Result};

impl Launch {
    fn windows(self, map: &Array, stride: usize) -> Result<Self> {
        let [batch, rows, cols, width] = map.axes("3x3 windows")?;
        let map = Grid::new(rows, cols);
        Ok(self.grid(map).grid(map.strided(stride)).ints([batch, stride, width]))
    }
}

impl OnGpu for Convolution {
    fn on_gpu(self, gpu: &dyn Gpu, engine: &Engine) -> Result<()> {
        gpu.convolve(self, engine)
    }
}

impl OnGpu for Unfold<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let launch =
            Launch::wide("Unfold", 8, self.map.width()).read(self.map).write(&self.windows);
        launch.windows(self.map, self.stride)?.packs(self.windows.len() / 9).on(gpu)
    }
}

impl OnGpu for Fold<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let launch = Launch::wide("Fold", 8, self.map.width()).read(self.windows).write(&self.map);
        launch.windows(&self.map, self.stride)?.packs(self.map.len()).on(gpu)
    }
}

impl OnGpu for MaxPool<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let launch = Launch::wide("MaxPool", 8, self.xs.width())
            .read(self.xs)
            .write(&self.out)
            .write(&self.winners);
        launch.windows(self.xs, 2)?.packs(self.out.len()).on(gpu)
    }
}

impl OnGpu for MaxPoolBackward<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let launch = Launch::wide("MaxPoolBackward", 8, self.to_xs.width())
            .read(self.gradient)
            .read(self.winners);
        launch.write(&self.to_xs).windows(&self.to_xs, 2)?.packs(self.to_xs.len()).on(gpu)
    }
}

impl OnGpu for Depthwise<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let (count, width) = (self.xs.len(), self.xs.width());
        let launch = Launch::wide("Depthwise", 8, width)
            .read(self.xs)
            .read(self.taps)
            .read(self.bias)
            .write(&self.out);
        launch.levels(self.grids).ints([count, width]).flag(self.flipped).packs(count).on(gpu)
    }
}

impl OnGpu for DepthwiseTapsBackward<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let launch = Launch::wide("DepthwiseTapsBackward", 8, self.xs.width())
            .read(self.xs)
            .read(self.gradient);
        launch.write(&self.to_taps).levels(self.grids).columns(self.xs, 4).on(gpu)
    }
}
