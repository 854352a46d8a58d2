//! UperNet (<https://arxiv.org/abs/1807.10221>): pooled context on the coarsest map, a top-down
//! pyramid, and one convolution that fuses all its levels.

use std::array::from_fn;

use padcod_ops::{Context, Grid, ParamBuilder, Result, Value, adaptive_average, add_resized};

use crate::units::{Classifier, ConvUnit, PointUnit};
use crate::{Decoder, HeadConfig};

const POOL_SIDES: [usize; 4] = [1, 2, 3, 6];

/// PSPNet's pyramid pooling module (<https://arxiv.org/abs/1612.01105>).
pub struct PyramidPooling {
    pooled: [PointUnit; 4],
    bottleneck: ConvUnit,
}

impl PyramidPooling {
    /// Declares a module from `inputs` channels to `outputs`.
    pub fn new(inputs: usize, outputs: usize, vb: &ParamBuilder) -> Self {
        Self {
            pooled: from_fn(|index| {
                PointUnit::new(inputs, outputs, &vb.pp("psp_modules").pp(index).pp(1))
            }),
            bottleneck: ConvUnit::new(
                inputs + POOL_SIDES.len() * outputs,
                outputs,
                &vb.pp("bottleneck"),
            ),
        }
    }

    /// (batch, rows, columns, inputs) to (batch, rows, columns, outputs).
    pub fn forward(&self, cx: &Context, xs: &Value) -> Result<Value> {
        let summary = |(unit, side): (&PointUnit, usize)| {
            unit.forward(cx, &adaptive_average(cx, xs, Grid::new(side, side))?)
        };
        let context =
            self.pooled.iter().zip(POOL_SIDES).map(summary).collect::<Result<Vec<_>>>()?;
        self.bottleneck.forward(cx, xs, &context)
    }
}

pub struct UperNet {
    pooling: PyramidPooling,
    lateral: [PointUnit; 3],
    smooth: [ConvUnit; 3],
    fuse: ConvUnit,
    classifier: Classifier,
}

impl UperNet {
    pub fn new(config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        let width = config.channels;
        Self {
            pooling: PyramidPooling::new(inputs, width, vb),
            lateral: from_fn(|level| {
                PointUnit::new(inputs, width, &vb.pp("lateral_convs").pp(level))
            }),
            smooth: from_fn(|level| ConvUnit::new(width, width, &vb.pp("fpn_convs").pp(level))),
            fuse: ConvUnit::new(4 * width, width, &vb.pp("fpn_bottleneck")),
            classifier: Classifier::new(width, config.dropout, vb),
        }
    }
}

impl Decoder for UperNet {
    fn forward(&self, cx: &Context, features: &[Value; 4]) -> Result<Value> {
        let mut carried = self.pooling.forward(cx, &features[3])?;
        let mut levels = vec![carried.clone()];
        for level in (0..3).rev() {
            carried =
                add_resized(cx, self.lateral[level].forward(cx, &features[level])?, &carried)?;
            levels.insert(0, self.smooth[level].forward(cx, &carried, &[])?);
        }
        drop(carried);
        self.classifier.forward(cx, &self.fuse.forward(cx, &levels[0], &levels[1..])?)
    }
}
