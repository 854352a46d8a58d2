//! A block's self-attention, up to its output projection.

use padcod_ops::{
    Context, Filter, Grid, Init, Linear, Param, ParamBuilder, Result, Value, concat, pad,
    relative_attention, resample, rotate, self_attention,
};

use crate::family::{OFFSET_TABLE, Positions};
use crate::windows::in_windows;
use crate::{Family, TrunkConfig};

pub struct Attention {
    qkv: Linear,
    /// Of the queries and of the values.
    split_bias: Option<[Param; 2]>,
    offset_table: Option<Param>,
    config: TrunkConfig,
}

impl Attention {
    pub fn new(config: &TrunkConfig, vb: &ParamBuilder) -> Self {
        let TrunkConfig { width, heads, qkv_bias, .. } = *config;
        let traits = config.family.traits();
        let zeros = |key: &str, dims: &[usize]| vb.param(key, dims, Init::Constant(0.0));
        let linear = if qkv_bias && !traits.split_bias { Linear::new } else { Linear::unbiased };
        Self {
            qkv: linear(width, 3 * width, &vb.pp(traits.keys.qkv)),
            split_bias: (qkv_bias && traits.split_bias)
                .then(|| ["attn.q_bias", "attn.v_bias"].map(|key| zeros(key, &[width]))),
            offset_table: (traits.positions == Positions::Relative)
                .then(|| zeros(OFFSET_TABLE, &[config.position_grid.offsets().cells() + 3, heads])),
            config: config.clone(),
        }
    }

    /// (batch, tokens, width), whose last tokens are the cells of `grid`, to the same shape.
    pub fn forward(
        &self,
        cx: &Context,
        xs: &Value,
        grid: Grid,
        window: Option<usize>,
    ) -> Result<Value> {
        let attend = |qkv: &Value| self_attention(cx, qkv, self.config.heads);
        let qkv = |xs: &Value| self.qkv(cx, xs, grid);
        match (&self.offset_table, window) {
            (Some(table), _) => {
                let table = cx.derived(&format!("offsets on {grid:?}"), &[table], || {
                    move_offsets(cx, table, self.config.position_grid, grid)
                })?;
                relative_attention(cx, &qkv(xs)?, &table, grid)
            }
            (None, None) => attend(&qkv(xs)?),
            // As in ViT-Adapter, this family alone is padded first, so the padding gets the biases.
            (None, Some(side)) if self.config.family == Family::UniPerceiver => {
                in_windows(cx, xs, grid, side, |xs| attend(&qkv(xs)?))
            }
            (None, Some(side)) => in_windows(cx, &qkv(xs)?, grid, side, attend),
        }
    }

    fn qkv(&self, cx: &Context, xs: &Value, grid: Grid) -> Result<Value> {
        let TrunkConfig { family, width, heads, .. } = self.config;
        let qkv = match &self.split_bias {
            Some([queries, values]) => {
                let bias = cx.derived("packed", &[queries, values], || {
                    concat(cx, [&pad(cx, queries, &[2 * width])?, values], 0)
                })?;
                self.qkv.forward_with_bias(cx, xs, Some(&bias))?
            }
            None => self.qkv.forward(cx, xs)?,
        };
        if family.traits().positions == Positions::Rotary {
            rotate(cx, qkv, heads, grid)
        } else {
            Ok(qkv)
        }
    }
}

/// A table of relative positions for another grid. The class token's three rows stay as they are.
pub fn move_offsets(cx: &Context, table: &Value, from: Grid, to: Grid) -> Result<Value> {
    let (from, to, heads) = (from.offsets(), to.offsets(), table.dims()[1]);
    let map =
        table.narrow(0, 0, from.cells())?.dense(cx)?.reshape(&[1, from.rows, from.cols, heads])?;
    let moved = resample(cx, &map, Filter::OffsetSpline, to)?.reshape(&[to.cells(), heads])?;
    concat(cx, [&moved, &table.narrow(0, from.cells(), 3)?], 0)
}
