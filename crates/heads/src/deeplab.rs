//! DeepLabV3 (<https://arxiv.org/abs/1706.05587>), which looks at the coarsest map at several
//! dilations, and DeepLabV3+ (<https://arxiv.org/abs/1802.02611>), which adds the finest map.

use std::array::from_fn;

use padcod_ops::{Context, Filter, Grid, ParamBuilder, Result, Value, concat, resample, resize};

use crate::units::{Classifier, ConvUnit, PointUnit, SeparableUnit};
use crate::{Decoder, Features, HeadConfig, Logits};

const DILATIONS: [usize; 3] = [12, 24, 36];
/// Channels that DeepLabV3+ takes from the finest map.
const DETAIL: usize = 48;

/// Atrous spatial pyramid pooling, around dilated units of either kind.
struct Atrous<Unit> {
    global: PointUnit,
    local: PointUnit,
    dilated: [Unit; 3],
    bottleneck: ConvUnit,
}

impl<Unit> Atrous<Unit> {
    fn new(
        unit: fn(usize, usize, &ParamBuilder) -> Unit,
        inputs: usize,
        width: usize,
        vb: &ParamBuilder,
    ) -> Self {
        Self {
            global: PointUnit::new(inputs, width, &vb.pp("image_pool.1")),
            local: PointUnit::new(inputs, width, &vb.pp("aspp_modules.0")),
            dilated: from_fn(|index| unit(inputs, width, &vb.pp("aspp_modules").pp(index + 1))),
            bottleneck: ConvUnit::new(5 * width, width, &vb.pp("bottleneck")),
        }
    }

    fn forward(
        &self,
        cx: &Context,
        xs: &Value,
        apply: fn(&Unit, &Context, &Value, usize) -> Result<Value>,
    ) -> Result<Value> {
        let local = self.local.forward(cx, xs)?;
        let global =
            self.global.forward(cx, &resample(cx, xs, Filter::Average, Grid::new(1, 1))?)?;
        let [near, middle, far] =
            from_fn(|index| apply(&self.dilated[index], cx, xs, DILATIONS[index]));
        let branches = [&global.broadcast(local.dims())?, &local, &near?, &middle?, &far?];
        self.bottleneck.forward(cx, &concat(cx, branches, 3)?)
    }
}

pub struct DeepLabV3 {
    atrous: Atrous<ConvUnit>,
    classifier: Classifier,
}

impl DeepLabV3 {
    pub fn new(config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        Self {
            atrous: Atrous::new(ConvUnit::new, inputs, config.channels, vb),
            classifier: Classifier::new(config.channels, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Decoder for DeepLabV3 {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let context = self.atrous.forward(cx, features.level(3)?, ConvUnit::forward_dilated)?;
        Ok(self.classifier.forward(cx, &context)?.into())
    }
}

pub struct DeepLabV3Plus {
    atrous: Atrous<SeparableUnit>,
    detail: PointUnit,
    refine: [SeparableUnit; 2],
    classifier: Classifier,
}

impl DeepLabV3Plus {
    pub fn new(config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        let width = config.channels;
        let refine =
            |(inputs, index)| SeparableUnit::new(inputs, width, &vb.pp("sep_bottleneck").pp(index));
        Self {
            atrous: Atrous::new(SeparableUnit::new, inputs, width, vb),
            detail: PointUnit::new(inputs, DETAIL, &vb.pp("c1_bottleneck")),
            refine: [(width + DETAIL, 0), (width, 1)].map(refine),
            classifier: Classifier::new(width, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Decoder for DeepLabV3Plus {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let context =
            self.atrous.forward(cx, features.level(3)?, SeparableUnit::forward_dilated)?;
        let detail = self.detail.forward(cx, features.level(0)?)?;
        let joined = concat(cx, [&resize(cx, &context, detail.grid()?)?, &detail], 3)?;
        let refined =
            self.refine.iter().try_fold(joined, |xs, unit| unit.forward_dilated(cx, &xs, 1))?;
        Ok(self.classifier.forward(cx, &refined)?.into())
    }
}
