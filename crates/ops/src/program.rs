//! Work that is repeated on new inputs of the same shapes.

use candle_core::DType;

use crate::{Array, Engine, Result, Value, cpu};

/// An input of a [`Program`], in host memory.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub(crate) bytes: &'a [u8],
    dims: &'a [usize],
    dtype: DType,
}

impl<'a> Input<'a> {
    /// A dense array of `u8`, `u32` or `f32`.
    pub fn new<T: candle_core::WithDType + bytemuck::Pod>(
        data: &'a [T],
        dims: &'a [usize],
    ) -> Self {
        Self { bytes: bytemuck::cast_slice(data), dims, dtype: T::DTYPE }
    }

    pub(crate) fn fits(&self, array: &Array) -> bool {
        (array.dims(), array.dtype(), array.bytes().len())
            == (self.dims, self.dtype, self.bytes.len())
    }

    pub(crate) fn allocate(&self, engine: &Engine) -> Result<Array> {
        let array = engine.empty(self.dims, self.dtype)?;
        if array.len() == 0 || !self.fits(&array) {
            return Err(array.misfit(
                "an input",
                format!("one or more elements in {} bytes", self.bytes.len()),
            ));
        }
        Ok(array)
    }
}

/// A step that runs the same kernels each time, such as a training step or a prediction.
pub struct Program {
    engine: Engine,
    #[cfg(feature = "cuda")]
    replay: Option<crate::cuda::Replay>,
}

/// A program's result, which the device may still be computing.
pub struct Pending(Box<dyn FnOnce() -> Result<Vec<f32>> + Send>);

impl Program {
    /// A program that has not run yet.
    pub fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            #[cfg(feature = "cuda")]
            replay: None,
        }
    }

    /// Sends `inputs` to the device and starts `body` on them.
    ///
    /// For inputs of the same shapes `body` must run the same kernels each time, since a GPU replays
    /// them without calling it. Whatever changes from step to step has to come as an input.
    pub fn run<const N: usize>(
        &mut self,
        inputs: [Input; N],
        body: impl FnOnce(&Engine, [Value; N]) -> Result<Value>,
    ) -> Result<Pending> {
        let body = |engine: &Engine, arrays: &[Array]| -> Result<Array> {
            let values = std::array::from_fn(|index| Value::untracked(arrays[index].clone()));
            Ok(body(engine, values)?.array)
        };
        #[cfg(feature = "cuda")]
        if let Some(cuda) = self.engine.backend.cuda() {
            let replay = match self.replay.take().filter(|replay| replay.takes(&inputs)) {
                Some(replay) => replay,
                None => crate::cuda::Replay::new(&self.engine, &inputs)?,
            };
            return self.replay.insert(replay).run(cuda, &inputs, body);
        }
        let copy = |input: &Input| {
            let mut array = input.allocate(&self.engine)?;
            cpu::bytes_mut(&mut array).copy_from_slice(input.bytes);
            Ok(array)
        };
        let output = body(&self.engine, &inputs.iter().map(copy).collect::<Result<Vec<_>>>()?)?;
        let values = self.engine.dense(&output, DType::F32)?.span().to_vec();
        Ok(Pending::new(|| Ok(values)))
    }
}

impl Pending {
    pub(crate) fn new(wait: impl FnOnce() -> Result<Vec<f32>> + Send + 'static) -> Self {
        Self(Box::new(wait))
    }

    /// Waits for the result, and returns its elements in row-major order.
    pub fn wait(self) -> Result<Vec<f32>> {
        (self.0)()
    }
}
