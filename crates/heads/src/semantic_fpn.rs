//! Semantic FPN (<https://arxiv.org/abs/1901.02446>): a feature pyramid network, whose levels are
//! brought to stride 4 one doubling at a time and summed.

use padcod_ops::{
    Context, Conv3x3, Filter, Grid, Init, Linear, Param, ParamBuilder, Result, Value, add,
    add_resized, resample, resize,
};

use crate::units::{Classifier, ConvUnit, projection};
use crate::{Decoder, Features, HeadConfig, Logits};

struct Level {
    lateral: Linear,
    smooth: Conv3x3,
    smooth_bias: Param,
    /// One unit for each doubling, and one on the finest level.
    ladder: Vec<ConvUnit>,
}

pub struct SemanticFpn {
    levels: [Level; 4],
    classifier: Classifier,
}

impl SemanticFpn {
    pub fn new(config: &HeadConfig, inputs: usize, vb: &ParamBuilder) -> Self {
        let (width, neck) = (config.channels, 2 * config.channels);
        let level = |level: usize| {
            let smooth = vb.pp("neck.fpn_convs").pp(level).pp("conv");
            let rung = |step: usize| {
                let inputs = if step == 0 { neck } else { width };
                ConvUnit::new(inputs, width, &vb.pp("scale_heads").pp(level).pp(2 * step))
            };
            Level {
                lateral: projection(inputs, neck, &vb.pp("neck.lateral_convs").pp(level)),
                smooth: Conv3x3::new(neck, neck, 1, &smooth),
                smooth_bias: smooth.param("bias", &[neck], Init::Constant(0.0)),
                ladder: (0..level.max(1)).map(rung).collect(),
            }
        };
        Self {
            levels: std::array::from_fn(level),
            classifier: Classifier::new(width, config.dropout, &vb.pp("conv_seg")),
        }
    }
}

impl Level {
    /// The level's share of the sum, short of its last doubling.
    fn climb(&self, cx: &Context, xs: &Value) -> Result<Value> {
        let smoothed = add(cx, &self.smooth.forward(cx, xs)?, &self.smooth_bias)?;
        self.ladder[1..].iter().try_fold(self.ladder[0].forward(cx, &smoothed)?, |xs, unit| {
            let Grid { rows, cols } = xs.grid()?;
            unit.forward(cx, &resize(cx, &xs, Grid::new(2 * rows, 2 * cols))?)
        })
    }
}

impl Decoder for SemanticFpn {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let mut carried = self.levels[3].lateral.forward(cx, features.level(3)?)?;
        let mut shares = vec![self.levels[3].climb(cx, &carried)?];
        for (index, level) in self.levels[..3].iter().enumerate().rev() {
            let own = level.lateral.forward(cx, features.level(index)?)?;
            carried = add(cx, &own, &resample(cx, &carried, Filter::Nearest, own.grid()?)?)?;
            shares.push(level.climb(cx, &carried)?);
        }
        // The three coarse shares lie at stride 8, so one doubling serves their sum.
        let coarse = add(cx, &add(cx, &shares[0], &shares[1])?, &shares[2])?;
        let sum = add_resized(cx, shares.remove(3), &coarse)?;
        Ok(self.classifier.forward(cx, &sum)?.into())
    }
}
