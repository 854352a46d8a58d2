use candle_core::DType;

use super::{Gpu, Launch, OnGpu};
use crate::op::dropout::KeepMask;
use crate::op::elementwise::{Axis, ColumnSum, Combine};
use crate::op::gelu::{Gelu, GeluBackward};
use crate::{Array, Engine, Result};

/// Rows that a thread sums at least, so that few atomic additions remain.
pub const ROWS_PER_SUM: usize = 16;
const MAX_AXES: usize = 6;

impl OnGpu for Combine<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let mut axes = self.axes()?;
        axes.reverse();
        let (line, rank) = (axes[0], axes.len());
        if rank > MAX_AXES {
            return Err(self
                .xs
                .misfit("an elementwise operation", format!("at most {MAX_AXES} axes")));
        }
        // Each array must give a pack in one aligned load, or repeat one element.
        let packs = |array: usize| match line.strides[array] {
            0 => true,
            1 => axes[1..].iter().all(|axis| axis.strides[array].is_multiple_of(8)),
            _ => false,
        };
        let is_wide = (0..4).all(packs) && self.xs.dtype() != DType::U8;
        axes.resize(MAX_AXES, Axis { len: 1, strides: [0; 4] });
        Launch::wide("Combine", if is_wide { 8 } else { 1 }, line.len)
            .write(&self.out.array)
            .read(self.xs)
            .read(self.factor)
            .read(self.addend)
            .flag(self.out.add)
            .ints([self.xs.len(), rank])
            .ints(axes.iter().flat_map(|axis| [axis.len].into_iter().chain(axis.strides)))
            .packs(self.xs.len())
            .on(gpu)
    }
}

impl OnGpu for ColumnSum<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let launch = Launch::wide("ColumnSum", 8, self.xs.width());
        launch.read(self.xs).write(&self.sum).columns(self.xs, ROWS_PER_SUM).on(gpu)
    }
}

fn gelu(xs: &Array, out: &Array, backward: bool) -> Launch {
    Launch::wide("Gelu", 8, xs.len())
        .read(xs)
        .write(out)
        .ints([xs.len()])
        .flag(backward)
        .packs(xs.len())
}

impl OnGpu for Gelu<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        gelu(self.xs, &self.out, false).on(gpu)
    }
}

impl OnGpu for GeluBackward<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        gelu(self.xs, &self.gradient, true).on(gpu)
    }
}

impl OnGpu for KeepMask<'_> {
    fn on_gpu(self, gpu: &dyn Gpu, _: &Engine) -> Result<()> {
        let launch = Launch::new("KeepMask").read(self.keys).write(&self.out);
        launch
            .ints([self.out.len(), self.out.width()])
            .field(self.draw)
            .field(self.rate)
            .threads(self.out.len())
            .on(gpu)
    }
}
