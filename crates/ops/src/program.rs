//! Work that is repeated on new inputs of the same shapes.

use candle_core::{DType, WithDType};

use crate::{Array, Engine, Error, Result, Value};

/// An input of a [`Program`], in host memory.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    bytes: &'a [u8],
    dims: &'a [usize],
    dtype: DType,
}

impl<'a> Input<'a> {
    /// A dense array of `u8`, `u32` or `f32`.
    pub fn new<T: WithDType + bytemuck::Pod>(data: &'a [T], dims: &'a [usize]) -> Self {
        Self { bytes: bytemuck::cast_slice(data), dims, dtype: T::DTYPE }
    }

    fn fits(&self, array: &Array) -> bool {
        (array.dims(), array.dtype(), array.bytes().len())
            == (self.dims, self.dtype, self.bytes.len())
    }

    fn allocate(&self, engine: &Engine) -> Result<Array> {
        let array = engine.empty(self.dims, self.dtype)?;
        if array.len() == 0 || !self.fits(&array) {
            let expected = format!("one or more elements in {} bytes", self.bytes.len());
            return Err(array.misfit("an input", expected));
        }
        Ok(array)
    }
}

/// A step of `N` inputs that runs the same kernels each time, such as a training step.
pub struct Program<const N: usize> {
    engine: Engine,
    inputs: Vec<Array>,
    #[cfg(feature = "cuda")]
    replay: crate::cuda::Replay,
}

/// A program's result, which the device may still be computing.
pub struct Pending(Box<dyn FnOnce() -> Result<Vec<f32>> + Send>);

impl<const N: usize> Program<N> {
    /// A program that has not run yet.
    pub fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            inputs: Vec::new(),
            #[cfg(feature = "cuda")]
            replay: Default::default(),
        }
    }

    /// Starts to send the inputs of the next run. The last run need not have finished.
    pub fn send(&mut self, inputs: [Input; N]) -> Result<&mut Self> {
        if self.inputs.is_empty()
            || !inputs.iter().zip(&self.inputs).all(|(input, array)| input.fits(array))
        {
            *self = Self::new(&self.engine);
            self.inputs =
                inputs.iter().map(|input| input.allocate(&self.engine)).collect::<Result<_>>()?;
        }
        for (input, array) in inputs.iter().zip(&mut self.inputs) {
            self.engine.backend.upload(input.bytes, array)?;
        }
        Ok(self)
    }

    /// Starts `body` on the inputs that were sent last.
    ///
    /// For inputs of the same shapes `body` must run the same kernels each time, since a GPU replays
    /// them without calling it. Whatever changes from step to step has to come as an input, and
    /// values that it borrows must outlive the program.
    pub fn run(
        &mut self,
        body: impl FnOnce(&Engine, [Value; N]) -> Result<Value> + Send,
    ) -> Result<Pending> {
        let inputs: &[Array; N] = self.inputs[..]
            .try_into()
            .map_err(|_| Error::Unsupported("a program's inputs must be sent first".into()))?;
        let body = |engine: &Engine| {
            engine.dense(&body(engine, inputs.clone().map(Value::untracked))?.array, DType::F32)
        };
        #[cfg(feature = "cuda")]
        if let Some(cuda) = self.engine.backend.cuda() {
            return self.replay.run(cuda, &self.engine, body);
        }
        // From inside the thread pool, a kernel starts without waking a thread or putting one to sleep.
        let engine = &self.engine;
        let values = rayon::scope(|_| body(engine))?.span().to_vec();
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
