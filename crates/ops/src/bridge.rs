//! A whole forward pass as one node of candle's own graph.

use std::sync::{Arc, Mutex};

use candle_core::{CpuStorage, CustomOp3, DType, Layout, Shape, Tensor};

use crate::tape::Tape;
use crate::{Context, Parameters, Result, Value, lock};

/// A network that runs on the tape.
pub trait Differentiable: Send + Sync + 'static {
    /// The weights that [`forward`](Self::forward) reads.
    fn parameters(&self) -> &Parameters;

    /// One pass.
    fn forward(&self, cx: &Context, xs: &Value) -> Result<Value>;
}

/// Runs `network` on a candle tensor. `backward()` on anything computed from the result reaches
/// [`Parameters::flat`], and `xs` if candle tracks it.
///
/// With `noise`, one [key](crate::noise_key) for each sample, this is a training pass.
pub fn apply(
    network: Arc<dyn Differentiable>,
    xs: &Tensor,
    noise: Option<&[u32]>,
) -> Result<Tensor> {
    let engine = network.parameters().engine().clone();
    let xs = xs.to_dtype(DType::F32)?.to_device(engine.device())?;
    // An inference pass seldom goes on to a backward one, so it is recorded only on demand.
    let (output, recorded) = match noise {
        Some(keys) => {
            let keys = Value::untracked(engine.upload(keys, keys.len())?);
            let recorded = Recorded::new(&*network, Context::training(&engine, &keys)?, &xs)?;
            (recorded.output.clone(), Some(recorded))
        }
        None => (network.forward(&Context::inference(&engine), &engine.import(&xs)?)?, None),
    };
    let flat = network.parameters().flat().clone();
    let node = Node { network, training: noise.is_some(), recorded: Mutex::new(recorded) };
    Ok(flat.apply_op3(&xs, &engine.export(&output)?, node)?)
}

struct Recorded {
    tape: Tape,
    input: Value,
    output: Value,
}

impl Recorded {
    fn new(network: &dyn Differentiable, cx: Context, xs: &Tensor) -> Result<Self> {
        let cx = cx.recording(network.parameters());
        let input = cx.engine.import(xs)?;
        let input = if xs.track_op() { cx.watch(&input)? } else { input };
        let output = network.forward(&cx, &input)?;
        Ok(Self { tape: cx.into_tape(), input, output })
    }
}

/// Takes (parameters, input, output), and passes on the output that has been computed already.
struct Node {
    network: Arc<dyn Differentiable>,
    training: bool,
    recorded: Mutex<Option<Recorded>>,
}

impl Node {
    fn gradients(&self, xs: &Tensor, seed: &Tensor) -> Result<(Tensor, Option<Tensor>)> {
        let (parameters, recorded) = (self.network.parameters(), lock(&self.recorded).take());
        let engine = parameters.engine();
        let Recorded { tape, input, output } = match recorded {
            Some(recorded) => recorded,
            None if self.training => {
                let reason = "a training pass allows one backward pass; sum the losses first";
                return Err(crate::Error::Unsupported(reason.into()));
            }
            None => Recorded::new(&*self.network, Context::inference(engine), xs)?,
        };
        let flat = parameters.flat().zeros_like()?;
        let gradients = tape.backward(engine, output, &engine.wrap(seed)?, &engine.wrap(&flat)?)?;
        engine.synchronize()?;
        Ok((flat, gradients.of(&input).map(|input| engine.export(&input)).transpose()?))
    }
}

impl CustomOp3 for Node {
    fn name(&self) -> &'static str {
        "padcod"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        output: &CpuStorage,
        layout: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        Ok((output.clone(), layout.shape().clone()))
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        _: &candle_core::CudaStorage,
        _: &Layout,
        _: &candle_core::CudaStorage,
        _: &Layout,
        output: &candle_core::CudaStorage,
        layout: &Layout,
    ) -> candle_core::Result<(candle_core::CudaStorage, Shape)> {
        use candle_core::backend::BackendStorage;
        Ok((output.try_clone(layout)?, layout.shape().clone()))
    }

    fn bwd(
        &self,
        _: &Tensor,
        xs: &Tensor,
        _: &Tensor,
        _: &Tensor,
        seed: &Tensor,
    ) -> candle_core::Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let (parameters, input) = self.gradients(xs, seed).map_err(candle_core::Error::wrap)?;
        Ok((Some(parameters), input, None))
    }
}
