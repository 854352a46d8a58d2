//! SegFormer's head (<https://arxiv.org/abs/2105.15203>): each level narrowed, then all mixed, by 1x1
//! convolutions alone.

use padcod_ops::{Context, ParamBuilder, Result, Value};

use crate::units::{Classifier, PointUnit};
use crate::{Decoder, Features, HeadConfig, Logits};

pub struct SegFormer {
    narrow: [PointUnit; 4],
    fuse: PointUnit,
    classifier: Classifier,
}

impl SegFormer {
    pub fn new(config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        let width = config.channels;
        Self {
            narrow: std::array::from_fn(|level| {
                PointUnit::new(inputs, width, &vb.pp("convs").pp(level))
            }),
            fuse: PointUnit::new(4 * width, width, &vb.pp("fusion_conv")),
            classifier: Classifier::new(width, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Decoder for SegFormer {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let narrow = |level: usize| self.narrow[level].forward(cx, features.level(level)?);
        let levels = (0..4).map(narrow).collect::<Result<Vec<_>>>()?;
        let fused = self.fuse.forward_pyramid(cx, &levels[0], &levels[1..])?;
        Ok(self.classifier.forward(cx, &fused)?.into())
    }
}
