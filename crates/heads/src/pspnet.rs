//! PSPNet (<https://arxiv.org/abs/1612.01105>): the coarsest map, with its means over four grids.

use std::array::from_fn;

use padcod_ops::{Context, Filter, Grid, ParamBuilder, Result, Value, resample};

use crate::units::{Classifier, ConvUnit, PointUnit};
use crate::{Decoder, Features, HeadConfig, Logits};

const POOL_SIDES: [usize; 4] = [1, 2, 3, 6];

/// The pyramid pooling module.
pub struct PyramidPooling {
    pooled: [PointUnit; 4],
    bottleneck: ConvUnit,
}

impl PyramidPooling {
    /// Declares a module from `inputs` channels to `outputs`.
    pub fn new(inputs: usize, outputs: usize, vb: &ParamBuilder) -> Self {
        let joined = inputs + POOL_SIDES.len() * outputs;
        Self {
            pooled: from_fn(|index| {
                PointUnit::new(inputs, outputs, &vb.pp("psp_modules").pp(index).pp(1))
            }),
            bottleneck: ConvUnit::new(joined, outputs, &vb.pp("bottleneck")),
        }
    }

    /// (batch, rows, columns, inputs) to (batch, rows, columns, outputs).
    pub fn forward(&self, cx: &Context, xs: &Value) -> Result<Value> {
        let summary = |(unit, side): (&PointUnit, usize)| {
            unit.forward(cx, &resample(cx, xs, Filter::Average, Grid::new(side, side))?)
        };
        let context =
            self.pooled.iter().zip(POOL_SIDES).map(summary).collect::<Result<Vec<_>>>()?;
        self.bottleneck.forward_pyramid(cx, xs, &context)
    }
}

pub struct PspNet {
    pooling: PyramidPooling,
    classifier: Classifier,
}

impl PspNet {
    pub fn new(config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        Self {
            pooling: PyramidPooling::new(inputs, config.channels, vb),
            classifier: Classifier::new(config.channels, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Decoder for PspNet {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        Ok(self.classifier.forward(cx, &self.pooling.forward(cx, features.level(3)?)?)?.into())
    }
}
