//! Convolutions whose windows do not overlap. Each is a linear layer on rearranged cells.

use super::elementwise::add;
use super::linear::{Finish, linear};
use crate::{Context, Init, Param, ParamBuilder, Result, Value};

/// A convolution whose kernel and stride are both one patch.
pub struct PatchEmbedding {
    weight: Param,
    bias: Param,
}

impl PatchEmbedding {
    /// A layer whose weight is stored as (outputs, inputs, side, side).
    pub fn new(inputs: usize, outputs: usize, side: usize, vb: &ParamBuilder) -> Self {
        let weight = vb.param("weight", &[outputs, inputs, side, side], Init::Normal(0.02));
        Self { weight, bias: vb.param("bias", &[outputs], Init::Constant(0.0)) }
    }

    /// A dense (batch, height, width, inputs) to f32 tokens (batch, patches, outputs).
    pub fn forward(&self, cx: &Context, image: &Value) -> Result<Value> {
        let [batch, height, width, inputs] = image.array.axes("a patch embedding")?;
        let [outputs, _, side, _] = self.weight.array.axes("a patch embedding")?;
        let (rows, cols, patch) = (height / side, width / side, side * side * inputs);
        let lines = image.reshape(&[batch, rows, side, cols, side * inputs])?;
        let patches = lines.permute(&[0, 1, 3, 2, 4])?.dense(cx)?;
        let weight = cx.derived("patches", &[&self.weight], || {
            self.weight.permute(&[0, 2, 3, 1])?.dense(cx)?.reshape(&[outputs, patch])
        })?;
        let patches = patches.reshape(&[batch, rows * cols, patch])?;
        linear(cx, &patches, &weight, Some(&self.bias), Finish::Exact)
    }
}

/// A transposed convolution that turns each cell into 2x2 cells.
pub struct Upsample2x2 {
    weight: Param,
    bias: Param,
}

impl Upsample2x2 {
    /// A layer whose weight is stored as (inputs, outputs, 2, 2).
    pub fn new(inputs: usize, outputs: usize, vb: &ParamBuilder) -> Self {
        let weight = vb.param("weight", &[inputs, outputs, 2, 2], Init::fan_out(4 * outputs));
        Self { weight, bias: vb.param("bias", &[outputs], Init::Constant(0.0)) }
    }

    /// `fine + self(coarse)`, where the dense map `fine` has twice the rows and columns.
    pub fn add_to(&self, cx: &Context, fine: &Value, coarse: &Value) -> Result<Value> {
        let [batch, rows, cols, _] = coarse.array.axes("a transposed convolution")?;
        let outputs = self.bias.array.len();
        let bias = cx.derived("quadrupled", &[&self.bias], || {
            self.bias.broadcast(&[4, outputs])?.dense(cx)?.reshape(&[4 * outputs])
        })?;
        let weight = self.weight.permute(&[2, 3, 1, 0])?;
        let blocks = linear(cx, coarse, &weight, Some(&bias), Finish::Plain)?;
        let lines =
            blocks.reshape(&[batch, rows, cols, 2, 2 * outputs])?.permute(&[0, 1, 3, 2, 4])?;
        add(cx, &fine.reshape(lines.dims())?, &lines)?.reshape(fine.dims())
    }
}
