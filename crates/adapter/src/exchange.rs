//! Traffic between the transformer's patch tokens and the adapter's pyramid.

use padcod_ops::{
    Context, Depthwise3x3, Grid, Init, LayerNorm, Linear, Param, ParamBuilder, Result, Value, gelu,
    residual,
};

use crate::AdapterConfig;
use crate::deformable::DeformableAttention;
use crate::pyramid::PATCH_LEVEL;

/// Patch tokens read the pyramid, through a gate that starts shut.
pub struct Injector {
    attention: DeformableAttention,
    gate: Param,
}

impl Injector {
    pub fn new(config: &AdapterConfig, vb: &ParamBuilder) -> Self {
        let gate = vb.param("gamma", &[config.width], Init::Constant(config.first_gate));
        Self { attention: DeformableAttention::new(config, 3, vb), gate }
    }

    /// `cells` are those of the pyramid's `grids`.
    pub fn forward(
        &self,
        cx: &Context,
        patches: &Value,
        cells: &Value,
        grids: &[Grid; 3],
    ) -> Result<Value> {
        self.attention.read(cx, (patches, &[grids[PATCH_LEVEL]]), (cells, grids), Some(&self.gate))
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
            depthwise: Depthwise3x3::new(hidden, true, &vb.pp("ffn.dwconv.dwconv")),
            fc2: Linear::new(hidden, width, &vb.pp("ffn.fc2")),
            drop_rate,
        }
    }

    /// `cells` are those of the pyramid's `grids`.
    pub fn forward(
        &self,
        cx: &Context,
        cells: &Value,
        patches: &Value,
        grids: &[Grid; 3],
    ) -> Result<Value> {
        let cells =
            self.attention.read(cx, (cells, grids), (patches, &[grids[PATCH_LEVEL]]), None)?;

        let narrow = |cells: &Value| {
            let hidden = self.fc1.forward(cx, &self.norm.forward(cx, cells)?)?;
            gelu(cx, &self.depthwise.forward(cx, &hidden, grids)?)
        };
        residual(cx, &cells, narrow, &self.fc2, None, self.drop_rate)
    }
}
