//! Multi-head self-attention that never stores its scores (<https://arxiv.org/abs/2205.14135>).

use candle_core::DType;

use crate::backend::Kernel;
use crate::{Array, Context, Result, Value};

/// The arrays that both passes share.
#[derive(Clone)]
pub(crate) struct Attended {
    /// (batch, tokens, 3, heads, head width).
    pub qkv: Array,
    /// (batch, tokens, heads, head width).
    pub mixed: Array,
    /// (batch, heads, tokens), f32: the logarithm of each softmax's denominator.
    pub log_sums: Array,
}

impl Attended {
    /// Batch, tokens, heads and head width.
    pub fn sizes(&self) -> [usize; 4] {
        std::array::from_fn(|axis| self.mixed.dims()[axis])
    }

    pub fn scale(&self) -> f32 {
        (self.mixed.width() as f32).sqrt().recip()
    }
}

/// Fills `mixed` and `log_sums`.
pub(crate) struct Attention(pub Attended);

pub(crate) struct AttentionBackward<'a> {
    pub forward: &'a Attended,
    pub gradient: &'a Array,
    pub to_qkv: Array,
}

impl Kernel for Attention {
    fn flops(&self) -> usize {
        4 * self.0.mixed.len() * self.0.sizes()[1]
    }
}

impl Kernel for AttentionBackward<'_> {
    fn flops(&self) -> usize {
        10 * self.forward.mixed.len() * self.forward.sizes()[1]
    }
}

/// `softmax(q kᵀ / sqrt(head width)) v` for each head: (batch, tokens, 3 width), ordered as
/// (q|k|v, head, channel), to (batch, tokens, width).
pub fn self_attention(cx: &Context, qkv: &Value, heads: usize) -> Result<Value> {
    let (engine, dtype) = (&cx.engine, cx.engine.dtype());
    let [batch, tokens, packed] = qkv.array.axes("self-attention")?;
    let head_width = packed.checked_div(3 * heads).unwrap_or(0);
    let forward = Attended {
        qkv: cx.dense(qkv, dtype)?.reshape(&[batch, tokens, 3, heads, head_width])?,
        mixed: engine.empty(&[batch, tokens, heads, head_width], dtype)?,
        log_sums: engine.empty(&[batch, heads, tokens], DType::F32)?,
    };
    engine.run(Attention(forward.clone()))?;

    let output = forward.mixed.reshape(&[batch, tokens, packed / 3])?;
    Ok(cx.record(output, [cx.link(qkv)], move |gradient, [link], all| {
        let gradient = &all.engine.dense(&gradient, dtype)?.reshape(forward.mixed.dims())?;
        let to_qkv = all.engine.empty(forward.qkv.dims(), dtype)?;
        all.engine.run(AttentionBackward {
            forward: &forward,
            gradient,
            to_qkv: to_qkv.clone(),
        })?;
        all.add(link, to_qkv)
    }))
}
