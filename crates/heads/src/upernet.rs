//! UperNet (<https://arxiv.org/abs/1807.10221>): pooled context on the coarsest map, a top-down
//! pyramid, and one convolution that fuses all its levels.

use std::array::from_fn;

use padcod_ops::{Context, ParamBuilder, Result, Value, add_resized};

use crate::units::{Classifier, ConvUnit, PointUnit};
use crate::{Decoder, Features, HeadConfig, Logits, PyramidPooling};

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
            classifier: Classifier::new(width, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Decoder for UperNet {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let mut carried = self.pooling.forward(cx, features.level(3)?)?;
        let mut levels = vec![carried.clone()];
        for level in (0..3).rev() {
            carried = add_resized(
                cx,
                self.lateral[level].forward(cx, features.level(level)?)?,
                &carried,
            )?;
            levels.insert(0, self.smooth[level].forward(cx, &carried)?);
        }
        drop(carried);
        let fused = self.fuse.forward_pyramid(cx, &levels[0], &levels[1..])?;
        Ok(self.classifier.forward(cx, &fused)?.into())
    }
}
