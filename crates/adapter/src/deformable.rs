//! Multi-scale deformable cross-attention (<https://arxiv.org/abs/2010.04159>), with a layer norm
//! on each of its inputs.

use std::f64::consts::TAU;

use padcod_ops::{
    Context, Grid, Init, LayerNorm, Linear, ParamBuilder, Result, Sampling, Value,
    deformable_sample,
};

use crate::AdapterConfig;

/// Tokens, and the maps whose cells they are.
pub type Cells<'a> = (&'a Value, &'a [Grid]);

pub struct DeformableAttention {
    query_norm: LayerNorm,
    source_norm: LayerNorm,
    offsets: Linear,
    scores: Linear,
    values: Linear,
    output: Linear,
    heads: usize,
    points: usize,
}

impl DeformableAttention {
    pub fn new(config: &AdapterConfig, levels: usize, vb: &ParamBuilder) -> Self {
        let AdapterConfig { width, heads, points, value_width, norm_eps, .. } = *config;
        let (samples, zero) = (heads * levels * points, || Init::Constant(0.0));
        let linear = |name, outputs, bias| {
            Linear::with_init(width, outputs, zero(), bias, &vb.pp("attn").pp(name))
        };
        let projection = |name, inputs, outputs| {
            Linear::with_init(
                inputs,
                outputs,
                Init::glorot(inputs, outputs),
                zero(),
                &vb.pp("attn").pp(name),
            )
        };
        Self {
            query_norm: LayerNorm::new(width, norm_eps, &vb.pp("query_norm")),
            source_norm: LayerNorm::new(width, norm_eps, &vb.pp("feat_norm")),
            offsets: linear("sampling_offsets", 2 * samples, rays(heads, levels, points)),
            scores: linear("attention_weights", samples, zero()),
            values: projection("value_proj", width, value_width),
            output: projection("output_proj", value_width, width),
            heads,
            points,
        }
    }

    /// `queries + gain * (what each query reads from source)`.
    pub fn read(
        &self,
        cx: &Context,
        queries: Cells,
        source: Cells,
        gain: Option<&Value>,
    ) -> Result<Value> {
        let Self { heads, points, .. } = *self;
        let sampling =
            Sampling { queries: queries.1.to_vec(), levels: source.1.to_vec(), heads, points };
        let controls = self.offsets.forward_beside(
            cx,
            &self.scores,
            &self.query_norm.forward(cx, queries.0)?,
        )?;
        let values = self.values.forward(cx, &self.source_norm.forward(cx, source.0)?)?;
        self.output.add_to(
            cx,
            queries.0,
            &deformable_sample(cx, &values, &controls, sampling)?,
            gain,
        )
    }
}

/// The first offsets: each head looks along its own ray, and point p on the square ring p + 1.
fn rays(heads: usize, levels: usize, points: usize) -> Init {
    let of_head = |head: usize| {
        let (y, x) = (TAU * head as f64 / heads as f64).sin_cos();
        let rings = (0..levels * points).map(move |sample| (sample % points + 1) as f64);
        rings.flat_map(move |ring| [x, y].map(|along| (ring * along / x.abs().max(y.abs())) as f32))
    };
    Init::Values((0..heads).flat_map(of_head).collect())
}
