//! Plain stacks of convolutions (<https://arxiv.org/abs/1411.4038>): the FCN head, and the auxiliary
//! head that can stand beside any other.

use padcod_ops::{Context, ParamBuilder, Result, Value, concat};

use crate::units::{Classifier, ConvUnit};
use crate::{Decoder, Features, HeadConfig, Logits};

pub struct Fcn {
    convs: [ConvUnit; 2],
    fuse: ConvUnit,
    classifier: Classifier,
}

impl Fcn {
    pub fn new(config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        let width = config.channels;
        Self {
            convs: [(inputs, 0), (width, 1)]
                .map(|(inputs, index)| ConvUnit::new(inputs, width, &vb.pp("convs").pp(index))),
            fuse: ConvUnit::new(inputs + width, width, &vb.pp("conv_cat")),
            classifier: Classifier::new(width, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Decoder for Fcn {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let xs = features.level(3)?;
        let ys = self.convs[1].forward(cx, &self.convs[0].forward(cx, xs)?)?;
        let fused = self.fuse.forward(cx, &concat(cx, [xs, &ys], 3)?)?;
        Ok(self.classifier.forward(cx, &fused)?.into())
    }
}

/// A head, and in training one convolution and a classifier on the map at stride 16.
pub struct WithAuxiliary {
    head: Box<dyn Decoder>,
    conv: ConvUnit,
    classifier: Classifier,
}

impl WithAuxiliary {
    const MAX_CHANNELS: usize = 256;
    const LOSS_WEIGHT: f32 = 0.4;

    pub fn new(
        head: Box<dyn Decoder>,
        config: &HeadConfig,
        inputs: usize,
        vb: &ParamBuilder,
    ) -> Self {
        let width = config.channels.min(Self::MAX_CHANNELS);
        Self {
            head,
            conv: ConvUnit::new(inputs, width, &vb.pp("convs.0")),
            classifier: Classifier::new(width, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Decoder for WithAuxiliary {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let mut logits = self.head.forward(cx, features)?;
        if cx.is_training() {
            let own = self.classifier.forward(cx, &self.conv.forward(cx, features.level(2)?)?)?;
            logits.auxiliary.push((Self::LOSS_WEIGHT, own));
        }
        Ok(logits)
    }
}
