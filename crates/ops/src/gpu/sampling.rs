use super::launch::{BUSY_BLOCKS, THREADS, WARP};
use super::{Gpu, Launch, OnGpu};
use crate::op::deformable::{Deformable, DeformableBackward, Sampling};
use crate::op::resample::Resample;
use crate::{Array, Engine, Result};

fn sampler(
    name: &'static str,
    lanes: usize,
    sampling: &Sampling,
    values: &Array,
    controls: &Array,
) -> Launch {
    let head_width = values.width() / sampling.heads;
    let launch = Launch::wide(name, lanes, head_width).read(values).read(controls);
    let group = (head_width / launch.lanes()).next_power_of_two().clamp(2, WARP);
    launch
        .levels(&sampling.queries)
        .levels(&sampling.levels)
        .ints([values.dims()[0], sampling.heads, sampling.points, head_width, group])
        .padded()
        .threads(controls.rows() * sampling.heads * group)
}

impl OnGpu for Deformable<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        sampler("Deformable", 8, self.sampling, self.values, self.controls).write(&self.out).on(gpu)
    }
}

impl OnGpu for DeformableBackward<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let launch = sampler("DeformableBackward", 4, self.sampling, self.values, self.controls);
        launch.read(self.gradient).write(&self.to_values).write(&self.to_controls).on(gpu)
    }
}

impl OnGpu for Resample<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        /// Floats in the kernel's shared line.
        const LINE: usize = 6144;
        let [_, xs_rows, xs_cols, xs_cell] = self.xs.axes("resampling")?;
        let [batch, out_rows, out_cols, _] = self.out.array.axes("resampling")?;
        let (width, room) = (xs_cell / self.xs_taps.pow(2), LINE / (xs_cols * self.xs_taps));
        if room == 0 {
            return Err(self.xs.misfit("resampling on a GPU", format!("at most {LINE} columns")));
        }
        let launch = Launch::wide("Resample", if room >= 8 { 8 } else { 1 }, width);
        let launch = launch.read(self.xs).read(self.rows).read(self.cols).write(&self.out.array);

        // As many channels as fit, but few enough that small maps still make many blocks.
        let (lanes, lines) = (launch.lanes(), batch * out_rows * self.out_taps);
        let shared_out = (width * lines / BUSY_BLOCKS).max(32);
        let slab = (1 << room.min(shared_out).ilog2()).min(width).max(lanes);
        launch
            .ints([xs_rows, xs_cols, out_rows, out_cols, self.xs_taps, self.out_taps, width, slab])
            .flag(self.out.add)
            .blocks([lines * width.div_ceil(slab), 1, 1], THREADS)
            .on(gpu)
    }
}
