//! The pre-norm transformer block.

use padcod_ops::{
    Context, Grid, Init, LayerNorm, Linear, Param, ParamBuilder, Result, Value, residual,
};

use crate::TrunkConfig;
use crate::attention::Attention;

pub struct Block {
    norm1: LayerNorm,
    attention: Attention,
    proj: Linear,
    gain1: Option<Param>,
    norm2: LayerNorm,
    fc1: Linear,
    fc2: Linear,
    gain2: Option<Param>,
    drop_rate: f32,
}

impl Block {
    pub fn new(config: &TrunkConfig, drop_rate: f32, vb: &ParamBuilder) -> Self {
        let TrunkConfig { family, width, hidden, .. } = *config;
        let keys = &family.traits().keys;
        let gain = |name| config.layer_scale.then(|| vb.param(name, &[width], Init::Constant(1.0)));
        Self {
            norm1: LayerNorm::new(width, family.norm_eps(), &vb.pp("norm1")),
            attention: Attention::new(config, vb),
            proj: Linear::new(width, width, &vb.pp(keys.proj)),
            gain1: gain(keys.gains[0]),
            norm2: LayerNorm::new(width, family.norm_eps(), &vb.pp("norm2")),
            fc1: Linear::new(width, hidden, &vb.pp(keys.mlp[0])),
            fc2: Linear::new(hidden, width, &vb.pp(keys.mlp[1])),
            gain2: gain(keys.gains[1]),
            drop_rate,
        }
    }

    /// (batch, tokens, width), whose last tokens are the cells of `grid`, to the same shape.
    pub fn forward(
        &self,
        cx: &Context,
        xs: Value,
        grid: Grid,
        window: Option<usize>,
    ) -> Result<Value> {
        let attend =
            |xs: &Value| self.attention.forward(cx, &self.norm1.forward(cx, xs)?, grid, window);
        let xs = residual(cx, &xs, attend, &self.proj, self.gain1.as_deref(), self.drop_rate)?;

        let widen = |xs: &Value| self.fc1.forward_gelu(cx, &self.norm2.forward(cx, xs)?);
        residual(cx, &xs, widen, &self.fc2, self.gain2.as_deref(), self.drop_rate)
    }
}
