//! Work that is repeated on new inputs of the same shapes.

use candle_core::{DType, Device};

use crate::{Array, Engine, Result, Value, cpu};

/// An input of a [`Program`], in host memory.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    bytes: &'a [u8],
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

    fn allocate(&self, engine: &Engine) -> Result<Array> {
        let array = engine.empty(self.dims, self.dtype)?;
        if array.len() * self.dtype.size_in_bytes() != self.bytes.len() {
            return Err(array.misfit("an input", format!("{} bytes", self.bytes.len())));
        }
        Ok(array)
    }
}

/// A step that runs the same kernels each time, such as a training step or a prediction.
pub struct Program {
    engine: Engine,
}

/// A program's result, which the device may still be computing.
pub struct Pending {
    engine: Engine,
    output: Array,
}

impl Program {
    /// A program that has not run yet.
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone() }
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
        let mut values = Vec::new();
        for input in inputs {
            let mut array = input.allocate(&self.engine)?;
            cpu::bytes_mut(&mut array).copy_from_slice(input.bytes);
            values.push(Value::untracked(array));
        }
        let output = body(&self.engine, std::array::from_fn(|index| values[index].clone()))?;
        Ok(Pending { engine: self.engine.clone(), output: output.array })
    }
}

impl Pending {
    /// Waits for the result, and returns its elements in row-major order.
    pub fn wait(self) -> Result<Vec<f32>> {
        let tensor = self.engine.tensor_of(&self.output, DType::F32)?;
        Ok(tensor.to_device(&Device::Cpu)?.flatten_all()?.to_vec1()?)
    }
}
