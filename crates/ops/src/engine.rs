//! A device, a precision, and the memory that kernels work in.

use std::any::type_name;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use candle_core::{DType, Device, Shape, Tensor, WithDType};

use crate::array::Target;
use crate::backend::{self, Backend, Kernel};
use crate::cache::{Cache, FixedWeights};
use crate::op::elementwise::Combine;
use crate::pool::Pool;
use crate::{Array, Error, Ranks, Result, Value, lock};

/// Runs kernels on one device at one precision. Clones share their memory and caches.
#[derive(Clone)]
pub struct Engine {
    device: Device,
    dtype: DType,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) pool: Pool,
    int8: bool,
    pub(crate) ranks: Ranks,
    pub(crate) constants: Cache,
    pub(crate) fixed_weights: Option<FixedWeights>,
    frozen_cache: Arc<Mutex<Weak<Cache>>>,
    trace: Arc<Mutex<Option<Vec<KernelRun>>>>,
    has_foreign_steps: Arc<AtomicBool>,
}

/// One entry of a [trace](Engine::trace).
#[derive(Clone, Debug)]
pub struct KernelRun {
    /// The kernel's name.
    pub name: &'static str,
    /// Arithmetic in products and convolutions, the latter counted as if computed directly.
    pub flops: usize,
    /// Time until the device had finished it.
    pub time: Duration,
}

/// A high-water mark of memory.
#[derive(Clone, Copy, Debug)]
pub struct PeakMemory {
    /// `None` where the system does not tell.
    pub bytes: Option<usize>,
    /// What is counted.
    pub kind: &'static str,
}

impl Engine {
    /// An engine whose products have operands of the type `dtype`, as a GPU's activations have.
    /// Parameters, sums, statistics, residual streams, sampling positions and the loss are always f32.
    pub fn new(device: &Device, dtype: DType) -> Result<Self> {
        Self::with_dtype_or_fastest(device, Some(dtype))
    }

    /// An engine of the given type, or else of the fastest that the device has.
    pub fn with_dtype_or_fastest(device: &Device, dtype: Option<DType>) -> Result<Self> {
        let (backend, dtype) = backend::open(device, dtype)?;
        Ok(Self::on(backend, device, dtype))
    }

    pub(crate) fn on(backend: Arc<dyn Backend>, device: &Device, dtype: DType) -> Self {
        Self {
            device: device.clone(),
            dtype,
            backend,
            pool: Pool::default(),
            int8: false,
            ranks: Ranks::default(),
            constants: Cache::default(),
            fixed_weights: None,
            frozen_cache: Arc::default(),
            trace: Arc::default(),
            has_foreign_steps: Arc::default(),
        }
    }

    /// The device that holds all arrays.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The type of the operands of products.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The type in which activations are stored. The CPU rounds them only as it multiplies.
    pub(crate) fn storage(&self) -> DType {
        if self.is_cpu() { DType::F32 } else { self.dtype }
    }

    /// Whether the CPU's kernels run, and not a GPU's.
    pub(crate) fn is_cpu(&self) -> bool {
        self.backend.gpu().is_none()
    }

    /// As [`with_fixed_weights`](Self::with_fixed_weights), with frozen layers multiplied in int8.
    pub fn with_int8_for_frozen_weights(&self) -> Result<Self> {
        if let Some(gpu) = self.gpu_name() {
            return Err(Error::Unsupported(format!("int8 is for the CPU, and this is the {gpu}")));
        }
        Ok(Self { int8: true, ..self.with_fixed_weights() })
    }

    /// Whether frozen layers are multiplied in int8.
    pub(crate) fn is_int8(&self) -> bool {
        self.int8
    }

    /// An engine for use while no parameter changes: it rearranges each weight only once.
    pub fn with_fixed_weights(&self) -> Self {
        let caches = FixedWeights::beside(&mut lock(&self.frozen_cache));
        Self { fixed_weights: Some(caches), ..self.clone() }
    }

    /// Lists the kernels that this engine and its clones run during `work`.
    pub fn trace<E>(
        &self,
        work: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<Vec<KernelRun>, E> {
        *lock(&self.trace) = Some(Vec::new());
        let (result, runs) = (work(), lock(&self.trace).take());
        result.map(|()| runs.unwrap_or_default())
    }

    /// The GPU's product name; `None` on the CPU.
    pub fn gpu_name(&self) -> Option<&str> {
        self.backend.gpu().map(|gpu| gpu.name())
    }

    /// What the backend knows about its device and libraries, as pairs of subject and fact.
    pub fn facts(&self) -> Result<Vec<(&'static str, String)>> {
        self.backend.facts()
    }

    /// The most memory that this process has had in use on the device.
    pub fn peak_memory(&self) -> PeakMemory {
        self.backend.peak_memory()
    }

    pub(crate) fn is_tracing(&self) -> bool {
        lock(&self.trace).is_some()
    }

    /// For work that candle does, since a recording of our own kernels would lack it.
    pub(crate) fn forbid_replay(&self) {
        self.has_foreign_steps.store(true, Ordering::Relaxed);
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn may_replay(&self) -> bool {
        !self.is_tracing() && !self.has_foreign_steps.load(Ordering::Relaxed)
    }

    /// Waits until the device has finished all kernels.
    pub fn synchronize(&self) -> Result<()> {
        self.backend.synchronize()
    }

    /// A value that shares the tensor's memory and takes no gradient.
    pub fn import(&self, tensor: &Tensor) -> Result<Value> {
        Ok(Value::untracked(self.wrap(tensor)?))
    }

    /// A copy of the value as an f32 tensor on this device.
    pub fn export(&self, value: &Value) -> Result<Tensor> {
        self.tensor_of(&value.array, DType::F32)
    }

    pub(crate) fn run<K: Kernel>(&self, kernel: K) -> Result<()> {
        let run = |kernel: K| match self.backend.gpu() {
            Some(gpu) => kernel.on_gpu(gpu, self),
            None => kernel.on_cpu(self),
        };
        if !self.is_tracing() {
            return run(kernel);
        }
        let path = type_name::<K>().trim_end_matches("<'_>");
        let (name, flops) = (path.rsplit("::").next().unwrap_or(path), kernel.flops());
        let mut kernel = Some(kernel);
        let time = self.backend.time(&mut || kernel.take().map_or(Ok(()), run))?;
        lock(&self.trace).get_or_insert_default().push(KernelRun { name, flops, time });
        Ok(())
    }

    /// A pooled array that holds whatever its last user left there.
    pub(crate) fn empty(&self, dims: &[usize], dtype: DType) -> Result<Array> {
        let bytes = dims.iter().fold(dtype.size_in_bytes(), |n, &axis| n.saturating_mul(axis));
        let lease = self.pool.lease(&*self.backend, bytes.min(isize::MAX as usize))?;
        Ok(Array::pooled(lease, dims, dtype, &self.device))
    }

    pub(crate) fn zeros(&self, dims: &[usize], dtype: DType) -> Result<Array> {
        let mut array = self.empty(dims, dtype)?;
        self.backend.clear(&mut array)?;
        Ok(array)
    }

    pub(crate) fn copy(&self, array: &Array, dtype: DType) -> Result<Array> {
        let copy = self.empty(array.dims(), dtype)?;
        self.run(Combine::copy(array, Target::overwrite(&copy)))?;
        Ok(copy)
    }

    /// `xs * factor` as a new array of this type, with `factor` broadcast to the shape of `xs`.
    pub(crate) fn scaled(&self, xs: &Array, factor: &Array, dtype: DType) -> Result<Array> {
        let (product, factor) = (self.empty(xs.dims(), dtype)?, factor.broadcast(xs.dims())?);
        self.run(Combine {
            xs,
            factor: Some(&factor),
            addend: None,
            out: Target::overwrite(&product),
        })?;
        Ok(product)
    }

    /// The array itself if it is dense and of this type; otherwise a copy that is.
    pub(crate) fn dense(&self, array: &Array, dtype: DType) -> Result<Array> {
        if array.layout().is_contiguous() && array.dtype() == dtype {
            return Ok(array.clone());
        }
        let tag = dtype.as_str();
        self.derived(tag, &[array], || self.copy(array, dtype))
    }

    /// The array itself if it may be overwritten; otherwise a copy that may.
    pub(crate) fn unshared(&self, array: Array) -> Result<Array> {
        if array.is_unshared() { Ok(array) } else { self.copy(&array, array.dtype()) }
    }

    pub(crate) fn wrap(&self, tensor: &Tensor) -> Result<Array> {
        let tensor = tensor.to_device(&self.device)?;
        Array::of_tensor(&tensor, &self.backend)
    }

    pub(crate) fn upload<T: WithDType>(&self, data: &[T], dims: impl Into<Shape>) -> Result<Array> {
        self.wrap(&Tensor::from_slice(data, dims.into(), &self.device)?)
    }

    pub(crate) fn tensor_of(&self, array: &Array, dtype: DType) -> Result<Tensor> {
        let tensor = Tensor::zeros(array.dims(), dtype, &self.device)?;
        self.run(Combine::copy(array, Target::overwrite(&self.wrap(&tensor)?)))?;
        self.synchronize()?;
        Ok(tensor)
    }

    /// Overwrites one of the buffers that exist to be updated.
    pub(crate) fn assign(&self, buffer: &Array, tensor: &Tensor) -> Result<()> {
        let mut source = self.wrap(&tensor.to_dtype(DType::F32)?)?;
        source.expect_dims("a stored tensor", buffer.dims())?;
        if source.address() < buffer.bytes().end && buffer.address() < source.bytes().end {
            source = self.copy(&source, DType::F32)?;
        }
        self.run(Combine::copy(&source, Target::overwrite(buffer)))?;
        self.synchronize()
    }
}

impl std::fmt::Display for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in {}", self.gpu_name().unwrap_or("CPU"), self.dtype.as_str())
    }
}
