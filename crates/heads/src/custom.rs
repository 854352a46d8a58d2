//! A user's own head, written in plain candle-nn.

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{DType, Device, Shape, Tensor};
use candle_nn::VarBuilder;
use candle_nn::init::NormalOrUniform;
use candle_nn::var_builder::SimpleBackend;
use padcod_ops::{Context, Init, Param, ParamBuilder, Result, Value, in_candle};

use crate::{Decoder, Features, Logits};

/// A head on candle tensors. It runs in f32, and candle's own backward pass trains it.
///
/// Some of candle-nn cuts gradients in silence: `LayerNorm`, `RmsNorm` and `softmax_last_dim`. Use
/// `layer_norm_slow`, `rms_norm_slow` and `softmax` from its `ops`. Training stops with an error if
/// a weight or a feature gets no gradient, but it cannot see one that is only wrong; `docs/heads.md` lists those.
pub trait CandleHead {
    /// Maps (batch, width, rows, columns) at strides 4, 8, 16 and 32 to logits (batch, 1, rows,
    /// columns), on any grid.
    fn forward(&self, features: &[Tensor; 4], train: bool) -> candle_core::Result<Logits<Tensor>>;
}

type Factory =
    dyn Fn([usize; 4], VarBuilder) -> candle_core::Result<Box<dyn CandleHead>> + Send + Sync;

/// The way to make a [`CandleHead`].
#[derive(Clone)]
pub struct CustomHead {
    factory: Arc<Factory>,
    pub(crate) levels: [bool; 4],
}

impl CustomHead {
    /// `factory` gets the features' widths, and takes all its weights from the `VarBuilder`. Those
    /// named `running_mean` or `running_var` are statistics, and the others train.
    ///
    /// It is called once to learn the weights' shapes, and then in each pass with their values.
    pub fn new<H: CandleHead + 'static>(
        factory: impl Fn([usize; 4], VarBuilder) -> candle_core::Result<H> + Send + Sync + 'static,
    ) -> Self {
        Self {
            factory: Arc::new(move |widths, vb| Ok(Box::new(factory(widths, vb)?))),
            levels: [true; 4],
        }
    }

    /// For a head that reads only some features, counted from the finest. The others are not
    /// computed, and come as empty tensors.
    pub fn reading(self, levels: &[usize]) -> Self {
        Self { levels: std::array::from_fn(|level| levels.contains(&level)), ..self }
    }

    pub(crate) fn declare(&self, width: usize, vb: &ParamBuilder) -> Result<Declared> {
        let requests = Requests::default();
        (self.factory)(
            [width; 4],
            VarBuilder::from_backend(Box::new(&requests), DType::F32, Device::Cpu),
        )?;
        let declare = |(name, shape, init): (String, Shape, Init)| {
            let is_statistic =
                matches!(name.rsplit('.').next(), Some("running_mean" | "running_var"));
            let declare = if is_statistic { ParamBuilder::statistic } else { ParamBuilder::param };
            let param = declare(vb, &name, shape.dims(), init);
            (name, param)
        };
        let requests = requests.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Declared {
            head: self.clone(),
            width,
            weights: requests.into_iter().map(declare).collect(),
        })
    }
}

/// Code cannot be compared; the names and shapes of its weights are, when a file is read.
impl PartialEq for CustomHead {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for CustomHead {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CustomHead")
    }
}

/// The weights that a factory asks for.
#[derive(Default)]
struct Requests(Mutex<Vec<(String, Shape, Init)>>);

impl SimpleBackend for &Requests {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        hint: candle_nn::Init,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let mut requests = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if requests.iter().all(|(other, ..)| other != name) {
            requests.push((name.into(), shape.clone(), seeded(hint, &shape)));
        }
        Tensor::zeros(shape, dtype, device)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        candle_core::bail!("a custom head must give the shape of `{name}`")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

/// candle's rule as ours, since its own draws cannot be seeded.
fn seeded(hint: candle_nn::Init, shape: &Shape) -> Init {
    match hint {
        candle_nn::Init::Const(value) => Init::Constant(value as f32),
        candle_nn::Init::Randn { mean, stdev } => Init::NormalAround(mean as f32, stdev as f32),
        candle_nn::Init::Uniform { lo, up } => Init::Uniform(lo as f32, up as f32),
        candle_nn::Init::Kaiming { dist, fan, non_linearity } => {
            let std = (non_linearity.gain() / (fan.for_shape(shape) as f64).sqrt()) as f32;
            match dist {
                NormalOrUniform::Normal => Init::Normal(std),
                NormalOrUniform::Uniform => Init::Uniform(-std * 3f32.sqrt(), std * 3f32.sqrt()),
            }
        }
    }
}

pub struct Declared {
    head: CustomHead,
    width: usize,
    weights: Vec<(String, Param)>,
}

impl Decoder for Declared {
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>> {
        let read = (0..4).filter(|&level| self.head.levels[level]);
        let named = |level| {
            Ok((format!("features[{level}]"), features.level(level)?.permute(&[0, 3, 1, 2])?))
        };
        let inputs = read.clone().map(named).collect::<Result<Vec<_>>>()?;
        let mut shares = Vec::new();
        let mut maps = in_candle(cx, &inputs, &self.weights, |inputs, weights| {
            let Some(first) = inputs.first() else {
                candle_core::bail!("a head must read a feature, from 0 to 3")
            };
            let empty = Tensor::zeros(0, DType::F32, first.device())?;
            let mut features = [(); 4].map(|()| empty.clone());
            read.zip(&inputs).for_each(|(level, input)| features[level] = input.clone());
            let vb = VarBuilder::from_tensors(weights, DType::F32, first.device());
            let head = (self.head.factory)([self.width; 4], vb)?;
            let Logits { main, auxiliary } = head.forward(&features, cx.is_training())?;
            shares.extend(auxiliary.iter().map(|(share, _)| *share));
            let maps = std::iter::once(main).chain(auxiliary.into_iter().map(|(_, map)| map));
            maps.map(|map| channels_last(&map, first.dims()[0])).collect()
        })?;
        Ok(Logits { main: maps.remove(0), auxiliary: shares.into_iter().zip(maps).collect() })
    }
}

fn channels_last(logits: &Tensor, batch: usize) -> candle_core::Result<Tensor> {
    match *logits.dims() {
        [count, 1, rows, cols] if count == batch => logits.reshape((batch, rows, cols, 1)),
        ref dims => {
            candle_core::bail!("a head's logits must be ({batch}, 1, rows, columns), not {dims:?}")
        }
    }
}
