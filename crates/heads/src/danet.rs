//! DANet (<https://arxiv.org/abs/1809.02983>): one branch in which the coarsest map's cells attend to
//! each other, and one in which its channels do.

use padcod_ops::{
    Context, Init, Linear, Param, ParamBuilder, Result, Value, add, concat, multiply, pad, scale,
    self_attention,
};

use crate::units::{Classifier, ConvUnit, projection};
use crate::{Decoder, Features, HeadConfig, Logits};

struct Branch {
    enter: ConvUnit,
    gate: Param,
    leave: ConvUnit,
    classifier: Classifier,
}

impl Branch {
    fn new(name: &str, config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        let (width, part) = (config.channels, |part: &str| vb.pp(format!("{name}_{part}")));
        Self {
            enter: ConvUnit::new(inputs, width, &part("in_conv")),
            gate: vb.pp(name).param("gamma.scale", &[1], Init::Constant(0.0)),
            leave: ConvUnit::new(width, width, &part("out_conv")),
            classifier: Classifier::new(width, config.dropout, &part("conv_seg")),
        }
    }

    /// `attend` works on (batch, cells, channels).
    fn forward(
        &self,
        cx: &Context,
        xs: &Value,
        attend: impl Fn(&Value) -> Result<Value>,
    ) -> Result<Value> {
        let cells = self.enter.forward(cx, xs)?.to_tokens()?;
        let sum = add(cx, &cells, &multiply(cx, &attend(&cells)?, &self.gate)?)?;
        self.leave.forward(cx, &sum.to_map(xs.grid()?)?)
    }
}

pub struct DaNet {
    by_cell: Branch,
    /// Of queries, keys and values.
    projections: [Linear; 3],
    by_channel: Branch,
    classifier: Classifier,
}

impl DaNet {
    pub fn new(config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        let (width, narrow) = (config.channels, config.channels.div_ceil(8));
        let project =
            |(name, outputs)| projection(width, outputs, &vb.pp(format!("pam.{name}_project")));
        Self {
            by_cell: Branch::new("pam", config, inputs, vb),
            projections: [("query", narrow), ("key", narrow), ("value", width)].map(project),
            by_channel: Branch::new("cam", config, inputs, vb),
            classifier: Classifier::new(width, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Decoder for DaNet {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let by_cell = self.by_cell.forward(cx, features.level(3)?, |cells| {
            let [queries, keys, values] = self
                .projections
                .each_ref()
                .map(|layer| pad(cx, &layer.forward(cx, cells)?, cells.dims()));
            attend(cx, 1.0, [&queries?, &keys?, &values?])
        })?;
        let by_channel = self.by_channel.forward(cx, features.level(3)?, |cells| {
            attend(cx, -1.0, [&cells.permute(&[0, 2, 1])?; 3])?.permute(&[0, 2, 1])
        })?;

        let mut logits =
            Logits::from(self.classifier.forward(cx, &add(cx, &by_cell, &by_channel)?)?);
        if cx.is_training() {
            for (branch, map) in [(&self.by_cell, by_cell), (&self.by_channel, by_channel)] {
                logits.auxiliary.push((1.0, branch.classifier.forward(cx, &map)?));
            }
        }
        Ok(logits)
    }
}

/// `softmax(sign q kᵀ) v`: one head, without the usual division by the root of its width.
fn attend(cx: &Context, sign: f32, [queries, keys, values]: [&Value; 3]) -> Result<Value> {
    let queries = scale(cx, queries, sign * (queries.dims()[2] as f32).sqrt())?;
    self_attention(cx, &concat(cx, [&queries, keys, values], 2)?, 1)
}
