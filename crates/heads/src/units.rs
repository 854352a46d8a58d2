//! The small pieces that heads are made of.

use padcod_ops::{
    BatchNorm, Context, Conv3x3, Depthwise3x3, Init, Linear, ParamBuilder, Result, Value,
    drop_channels,
};

/// A 1x1 convolution with a bias, stored as a unit's is.
pub fn projection(inputs: usize, outputs: usize, vb: &ParamBuilder) -> Linear {
    Linear::pointwise(inputs, outputs, Init::glorot(inputs, outputs), true, &vb.pp("conv"))
}

/// A 1x1 convolution, batch norm and ReLU.
pub struct PointUnit(Linear, BatchNorm);

impl PointUnit {
    pub fn new(inputs: usize, outputs: usize, vb: &ParamBuilder) -> Self {
        let conv =
            Linear::pointwise(inputs, outputs, Init::fan_out(outputs), false, &vb.pp("conv"));
        Self(conv, BatchNorm::new(outputs, &vb.pp("bn")))
    }

    pub fn forward(&self, cx: &Context, xs: &Value) -> Result<Value> {
        self.0.forward_norm_relu(cx, xs, &self.1)
    }

    /// The unit on `xs` joined with each of `coarser` resized to its grid.
    pub fn forward_pyramid(&self, cx: &Context, xs: &Value, coarser: &[Value]) -> Result<Value> {
        self.1.forward_relu(cx, &self.0.forward_pyramid(cx, xs, coarser)?)
    }
}

/// A 3x3 convolution, batch norm and ReLU.
pub struct ConvUnit(Conv3x3, BatchNorm);

impl ConvUnit {
    pub fn new(inputs: usize, outputs: usize, vb: &ParamBuilder) -> Self {
        Self(
            Conv3x3::new(inputs, outputs, 1, &vb.pp("conv")),
            BatchNorm::new(outputs, &vb.pp("bn")),
        )
    }

    pub fn forward(&self, cx: &Context, xs: &Value) -> Result<Value> {
        self.0.forward_norm_relu(cx, xs, &self.1)
    }

    /// The unit on `xs` joined with each of `coarser` resized to its grid.
    pub fn forward_pyramid(&self, cx: &Context, xs: &Value, coarser: &[Value]) -> Result<Value> {
        self.1.forward_relu(cx, &self.0.forward_pyramid(cx, xs, coarser)?)
    }

    pub fn forward_dilated(&self, cx: &Context, xs: &Value, dilation: usize) -> Result<Value> {
        self.1.forward_relu(cx, &self.0.forward_dilated(cx, xs, dilation)?)
    }
}

/// A depthwise 3x3 convolution, batch norm and ReLU, then a [`PointUnit`].
pub struct SeparableUnit(Depthwise3x3, BatchNorm, PointUnit);

impl SeparableUnit {
    pub fn new(inputs: usize, outputs: usize, vb: &ParamBuilder) -> Self {
        Self(
            Depthwise3x3::new(inputs, false, &vb.pp("depthwise_conv.conv")),
            BatchNorm::new(inputs, &vb.pp("depthwise_conv.bn")),
            PointUnit::new(inputs, outputs, &vb.pp("pointwise_conv")),
        )
    }

    pub fn forward_dilated(&self, cx: &Context, xs: &Value, dilation: usize) -> Result<Value> {
        self.2.forward(cx, &self.1.forward_relu(cx, &self.0.forward_map(cx, xs, dilation)?)?)
    }
}

/// Channel dropout, then one logit for each cell.
pub struct Classifier {
    conv: Linear,
    dropout: f32,
}

impl Classifier {
    pub fn new(inputs: usize, dropout: f32, vb: &ParamBuilder) -> Self {
        Self { conv: Linear::pointwise(inputs, 1, Init::Normal(0.01), true, vb), dropout }
    }

    pub fn forward(&self, cx: &Context, xs: &Value) -> Result<Value> {
        self.conv.forward_exact(cx, &drop_channels(cx, xs, self.dropout)?)
    }
}
