//! The pre-norm transformer block.

use padcod_ops::{
    Context, Init, LayerNorm, Linear, Param, ParamBuilder, Result, Value, gelu, self_attention,
};

use crate::TrunkConfig;

pub struct Block {
    norm1: LayerNorm,
    qkv: Linear,
    proj: Linear,
    gain1: Option<Param>,
    norm2: LayerNorm,
    fc1: Linear,
    fc2: Linear,
    gain2: Option<Param>,
    heads: usize,
    drop_rate: f32,
}

impl Block {
    pub fn new(config: &TrunkConfig, drop_rate: f32, vb: &ParamBuilder) -> Self {
        let TrunkConfig { width, hidden, heads, norm_eps, .. } = *config;
        let gain = |name| config.layer_scale.then(|| vb.param(name, &[width], Init::Constant(1.0)));
        Self {
            norm1: LayerNorm::new(width, norm_eps, &vb.pp("norm1")),
            qkv: Linear::new(width, 3 * width, &vb.pp("attn.qkv")),
            proj: Linear::new(width, width, &vb.pp("attn.proj")),
            gain1: gain("gamma1"),
            norm2: LayerNorm::new(width, norm_eps, &vb.pp("norm2")),
            fc1: Linear::new(width, hidden, &vb.pp("mlp.fc1")),
            fc2: Linear::new(hidden, width, &vb.pp("mlp.fc2")),
            gain2: gain("gamma2"),
            heads,
            drop_rate,
        }
    }

    /// (batch, tokens, width) to the same shape.
    pub fn forward(&self, cx: &Context, xs: Value) -> Result<Value> {
        let qkv = self.qkv.forward(cx, &self.norm1.forward(cx, &xs)?)?;
        let mixed = self_attention(cx, &qkv, self.heads)?;
        let xs = self.proj.add_to(cx, &xs, &mixed, self.gain1.as_deref(), self.drop_rate)?;

        let hidden = gelu(cx, &self.fc1.forward(cx, &self.norm2.forward(cx, &xs)?)?)?;
        self.fc2.add_to(cx, &xs, &hidden, self.gain2.as_deref(), self.drop_rate)
    }
}
