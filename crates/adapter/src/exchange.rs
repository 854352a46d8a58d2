//! Traffic between the transformer's patch tokens and the adapter's pyramid.

use padcod_ops::{
    Context, Depthwise3x3, Init, LayerNorm, Linear, Param, ParamBuilder, Result, Value, gelu,
};

use crate::deformable::DeformableAttention;
use crate::{AdapterConfig, Pyramid};

/// Patch tokens read the pyramid, through a gate that starts shut.
pub struct Injector {
    attention: DeformableAttention,
    gate: Param,
}

impl Injector {
    pub fn new(config: &AdapterConfig, vb: &ParamBuilder) -> Self {
        let gate = vb.param("gamma", &[config.width], Init::Constant(0.0));
        Self { attention: DeformableAttention::new(config, 3, vb), gate }
    }

    pub fn forward(&self, cx: &Context, patches: &Value, pyramid: &Pyramid) -> Result<Value> {
        let source = (&pyramid.tokens, &pyramid.grids[..]);
        self.attention.read(cx, (patches, &[pyramid.patch_grid()]), source, Some(&self.gate))
    }
}

/// Pyramid tokens read the patch tokens, then pass a narrow MLP with a depthwise convolution.
pub struct Extractor {
    attention: DeformableAttention,
    norm: LayerNorm,
    fc1: Linear,
    depthwise: Depthwise3x3,
    fc2: Linear,
    drop_rate: f32,
}

impl Extractor {
    pub fn new(config: &AdapterConfig, drop_rate: f32, vb: &ParamBuilder) -> Self {
        let AdapterConfig { width, hidden, norm_eps, .. } = *config;
        Self {
            attention: DeformableAttention::new(config, 1, vb),
            norm: LayerNorm::new(width, norm_eps, &vb.pp("ffn_norm")),
            fc1: Linear::new(width, hidden, &vb.pp("ffn.fc1")),
            depthwise: Depthwise3x3::new(hidden, &vb.pp("ffn.dwconv.dwconv")),
            fc2: Linear::new(hidden, width, &vb.pp("ffn.fc2")),
            drop_rate,
        }
    }

    pub fn forward(&self, cx: &Context, pyramid: Pyramid, patches: &Value) -> Result<Pyramid> {
        let queries = (&pyramid.tokens, &pyramid.grids[..]);
        let tokens = self.attention.read(cx, queries, (patches, &[pyramid.patch_grid()]), None)?;

        let hidden = self.fc1.forward(cx, &self.norm.forward(cx, &tokens)?)?;
        let hidden = gelu(cx, &self.depthwise.forward(cx, &hidden, &pyramid.grids)?)?;
        Ok(Pyramid {
            tokens: self.fc2.add_to(cx, &tokens, &hidden, None, self.drop_rate)?,
            ..pyramid
        })
    }
}
