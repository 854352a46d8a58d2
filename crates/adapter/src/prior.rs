//! The spatial prior module: a ResNet stem and three strided convolutions over the raw image.

use padcod_ops::{
    BatchNorm, Context, Conv3x3, Init, Linear, ParamBuilder, Result, Value, max_pool,
};

/// A convolution, batch norm and ReLU, stored at `index` and the index after it.
struct Unit(Conv3x3, BatchNorm);

impl Unit {
    fn new(inputs: usize, outputs: usize, stride: usize, vb: &ParamBuilder, index: usize) -> Self {
        Self(
            Conv3x3::new(inputs, outputs, stride, &vb.pp(index)),
            BatchNorm::new(outputs, &vb.pp(index + 1)),
        )
    }

    fn forward(&self, cx: &Context, xs: &Value) -> Result<Value> {
        self.0.forward_norm_relu(cx, xs, &self.1)
    }
}

/// The 1x1 convolution that takes one of the four maps to the trunk's width.
pub fn widening(level: usize, inputs: usize, width: usize, vb: &ParamBuilder) -> Linear {
    Linear::pointwise(inputs, width, Init::fan_out(width), true, &vb.pp(format!("fc{}", level + 1)))
}

pub struct SpatialPrior {
    stem: [Unit; 3],
    steps: [Unit; 3],
    widen: [Linear; 3],
}

impl SpatialPrior {
    pub fn new(stem: usize, width: usize, vb: &ParamBuilder) -> Self {
        let channels = [stem, 2 * stem, 4 * stem, 4 * stem];
        let stem_unit =
            |(inputs, stride, index)| Unit::new(inputs, stem, stride, &vb.pp("stem"), index);
        let step = |k: usize| {
            Unit::new(channels[k], channels[k + 1], 2, &vb.pp(format!("conv{}", k + 2)), 0)
        };
        let widen = |k: usize| widening(k + 1, channels[k + 1], width, vb);
        Self {
            stem: [(3, 2, 0), (stem, 1, 3), (stem, 1, 6)].map(stem_unit),
            steps: std::array::from_fn(step),
            widen: std::array::from_fn(widen),
        }
    }

    /// An image to the stem's map at stride 4, and maps of the trunk's width at 8, 16 and 32.
    pub fn forward(&self, cx: &Context, image: &Value) -> Result<[Value; 4]> {
        let stem = self.stem.iter().try_fold(image.clone(), |xs, unit| unit.forward(cx, &xs))?;
        let c1 = max_pool(cx, &stem)?;
        let c2 = self.steps[0].forward(cx, &c1)?;
        let c3 = self.steps[1].forward(cx, &c2)?;
        let c4 = self.steps[2].forward(cx, &c3)?;
        let widen = |level: usize, map: Value| self.widen[level].forward(cx, &map);
        Ok([c1, widen(0, c2)?, widen(1, c3)?, widen(2, c4)?])
    }
}
