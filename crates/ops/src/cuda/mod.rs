//! The GPU through CUDA's driver: memory, launches, libraries and graphs.

mod blas;
#[cfg(feature = "cudnn")]
mod cudnn;
#[cfg(feature = "nccl")]
mod nccl;
mod order;
mod pinned;
mod replay;

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use candle_core::cuda::cudarc::driver::{
    CudaContext, CudaFunction, CudaModule, CudaStream, DevicePtr, result, sys,
};
use candle_core::cuda::{CudaStorageSlice, cudarc};
use candle_core::{CudaDevice, Storage, Tensor};
pub(crate) use replay::Replay;

use self::order::Order;
use crate::backend::Backend;
use crate::gpu::{Gpu, Launch, Product};
use crate::pool::Allocation;
use crate::{Array, Engine, Error, PeakMemory, Result, lock};

const KERNELS: &str = include_str!(concat!(env!("OUT_DIR"), "/all.ptx"));

/// A queue of work on one GPU: a stream of our own, or a graph that is being recorded.
pub(crate) struct Cuda {
    card: Arc<Card>,
    recording: Option<Mutex<Order>>,
}

/// What all queues of an engine share.
struct Card {
    candle: CudaDevice,
    context: Arc<CudaContext>,
    stream: Arc<CudaStream>,
    name: String,
    has_bf16: bool,
    module: Arc<CudaModule>,
    functions: Mutex<HashMap<String, CudaFunction>>,
    blas: Mutex<blas::Blas>,
    #[cfg(feature = "cudnn")]
    cudnn: Mutex<cudnn::Cudnn>,
    #[cfg(feature = "nccl")]
    nccl: Mutex<Option<nccl::Communicator>>,
    pinned: pinned::Shelf,
}

impl Cuda {
    pub fn new(device: &CudaDevice) -> Result<Self> {
        let context = device.cuda_stream().context().clone();
        let (name, (major, minor)) = (context.name()?, context.compute_capability()?);
        let module = context.load_module(cudarc::nvrtc::Ptx::from_src(KERNELS)).map_err(|error| {
            Error::Unsupported(format!(
                "the kernels do not load on {name} ({error}); build with CUDA_COMPUTE_CAP={major}{minor}, \
                 and a CUDA toolkit no newer than the driver"
            ))
        })?;
        let card = Card {
            candle: device.clone(),
            stream: context.new_stream()?,
            // These are compiled only for GPUs that have bf16.
            has_bf16: module.load_function("TiledAttention_1").is_ok(),
            functions: Mutex::default(),
            blas: Mutex::new(blas::Blas::new()?),
            #[cfg(feature = "cudnn")]
            cudnn: Mutex::new(cudnn::Cudnn::new()?),
            #[cfg(feature = "nccl")]
            nccl: Mutex::default(),
            pinned: pinned::Shelf::default(),
            context,
            name,
            module,
        };
        Ok(Self { card: Arc::new(card), recording: None })
    }

    pub fn has_bf16(&self) -> bool {
        self.card.has_bf16
    }

    /// Queues `work`, which touches only these arrays, after all that it depends on.
    fn enqueue(
        &self,
        reads: Vec<Array>,
        writes: Vec<Array>,
        work: impl FnOnce(&CudaStream) -> Result<()>,
    ) -> Result<()> {
        if reads.iter().chain(&writes).any(Array::is_on_host) {
            return Err(Error::Unsupported("a pass on the GPU was given the CPU's array".into()));
        }
        self.card.context.bind_to_thread()?;
        match &self.recording {
            Some(order) => lock(order).record(reads, writes, work),
            None => work(&self.card.stream),
        }
    }
}

impl Card {
    fn function(&self, symbol: String) -> Result<sys::CUfunction> {
        let mut functions = lock(&self.functions);
        if !functions.contains_key(&symbol) {
            functions.insert(symbol.clone(), self.module.load_function(&symbol)?);
        }
        Ok(functions[&symbol].cu_function())
    }
}

impl Gpu for Cuda {
    fn name(&self) -> &str {
        &self.card.name
    }

    fn launch(&self, mut launch: Launch) -> Result<()> {
        self.card.context.bind_to_thread()?;
        let function = self.card.function(launch.symbol())?;
        let [x, y, z] = launch.blocks.map(|count| count as u32);
        let mut arguments = [launch.arguments.as_mut_ptr().cast::<c_void>()];
        self.enqueue(launch.reads, launch.writes, |stream| {
            let threads = (launch.threads as u32, 1, 1);
            // SAFETY: the kernel takes one struct, which `Launch` has laid out; the emulator's tests
            // check its size. The arrays outlive the kernel: see `Allocation` and `Array::of_tensor`.
            Ok(unsafe {
                result::launch_kernel(
                    function,
                    (x, y, z),
                    threads,
                    0,
                    stream.cu_stream(),
                    &mut arguments,
                )
            }?)
        })
    }

    fn multiply(&self, product: Product, engine: &Engine) -> Result<()> {
        self.card.context.bind_to_thread()?;
        lock(&self.card.blas).multiply(self, &product, engine)
    }

    #[cfg(feature = "cudnn")]
    fn convolve(
        &self,
        convolution: crate::op::convolution::Convolution,
        engine: &Engine,
    ) -> Result<()> {
        self.card.context.bind_to_thread()?;
        lock(&self.card.cudnn).convolve(self, convolution, engine)
    }
}

/// A library's handle, with the function that destroys it.
struct Owned<T: Copy, E>(T, unsafe fn(T) -> std::result::Result<(), E>);

impl<T: Copy, E> Drop for Owned<T, E> {
    fn drop(&mut self) {
        // SAFETY: the handle was created for this wrapper alone, and this is its destructor.
        let _ = unsafe { (self.1)(self.0) };
    }
}

// SAFETY: the libraries' objects are not tied to a thread, and mutexes guard their owners.
unsafe impl<T: Copy, E> Send for Owned<T, E> {}

/// A chunk of the pool. Freeing it waits for all kernels.
struct Chunk {
    context: Arc<CudaContext>,
    address: sys::CUdeviceptr,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.context.record_err(self.context.bind_to_thread());
        // SAFETY: the address came from `malloc_sync`, and no array of the chunk is left.
        self.context.record_err(unsafe { result::free_sync(self.address) });
    }
}

impl Backend for Cuda {
    fn gpu(&self) -> Option<&dyn Gpu> {
        Some(self)
    }

    fn cuda(&self) -> Option<&Cuda> {
        Some(self)
    }

    /// cuDNN's fast kernels need whole 16-byte pieces of channels.
    fn convolves_directly(&self, _: usize, channels: [usize; 2], _: usize) -> bool {
        cfg!(feature = "cudnn") && channels.iter().all(|count| count.is_multiple_of(8))
    }

    fn allocate(&self, bytes: usize) -> Result<Allocation> {
        self.card.context.bind_to_thread()?;
        // SAFETY: the memory is not read before a kernel has written it.
        let address = unsafe { result::malloc_sync(bytes) }?;
        let chunk = Chunk { context: self.card.context.clone(), address };
        Ok(Allocation { address: address as usize, _owner: Box::new(chunk) })
    }

    fn address_of(&self, tensor: &Tensor) -> Result<usize> {
        let (storage, stream) = (tensor.storage_and_layout().0, self.card.candle.cuda_stream());
        let address = match &*storage {
            Storage::Cuda(storage) => match &storage.slice {
                CudaStorageSlice::F32(slice) => Some(slice.device_ptr(&stream).0),
                CudaStorageSlice::BF16(slice) => Some(slice.device_ptr(&stream).0),
                CudaStorageSlice::U32(slice) => Some(slice.device_ptr(&stream).0),
                CudaStorageSlice::U8(slice) => Some(slice.device_ptr(&stream).0),
                _ => None,
            },
            _ => None,
        };
        stream.synchronize()?;
        let unreadable = || Error::Unsupported(format!("the GPU kernels cannot read {tensor:?}"));
        Ok(address.ok_or_else(unreadable)? as usize)
    }

    fn upload(&self, bytes: &[u8], array: &mut Array) -> Result<()> {
        self.card.context.bind_to_thread()?;
        self.card.pinned.upload(&self.card.stream, bytes, array)
    }

    fn clear(&self, array: &mut Array) -> Result<()> {
        let (address, bytes) = (array.address() as sys::CUdeviceptr, array.bytes().len());
        self.enqueue(Vec::new(), vec![array.clone()], |stream| {
            // SAFETY: these are exactly the bytes of a dense array.
            Ok(unsafe { result::memset_d8_async(address, 0, bytes, stream.cu_stream()) }?)
        })
    }

    /// Pools never shrink, so what is in use now is the peak. It includes the driver's own memory,
    /// and that of other processes on the GPU.
    fn peak_memory(&self) -> PeakMemory {
        let bytes = self.card.context.mem_get_info().ok().map(|(free, total)| total - free);
        PeakMemory { bytes, kind: "cuda_in_use" }
    }

    fn facts(&self) -> Result<Vec<(&'static str, String)>> {
        let ((major, minor), (free, total)) =
            (self.card.context.compute_capability()?, self.card.context.mem_get_info()?);
        let mut driver = 0;
        // SAFETY: these only return numbers.
        let blas = unsafe {
            sys::cuDriverGetVersion(&mut driver).result()?;
            cudarc::cublaslt::sys::cublasLtGetVersion()
        };
        let target =
            KERNELS.lines().find_map(|line| line.strip_prefix(".target ")).unwrap_or_default();
        Ok(vec![
            ("GPU", format!("{}, compute capability {major}.{minor}", self.card.name)),
            ("GPU memory", format!("{} of {} MiB free", free >> 20, total >> 20)),
            ("driver", format!("CUDA {}.{}", driver / 1000, driver % 1000 / 10)),
            ("kernels built for", target.into()),
            ("cuBLASLt", blas.to_string()),
            #[cfg(feature = "cudnn")]
            ("cuDNN", cudarc::cudnn::result::get_version().to_string()),
        ])
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.card.stream.synchronize()?)
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let mark = || self.card.stream.record_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT));
        Launch::new("Stall").ints([200_000]).on(self)?;
        let start = mark()?;
        work()?;
        Ok(Duration::from_secs_f32(start.elapsed_ms(&mark()?)? / 1e3))
    }
}

impl From<result::DriverError> for Error {
    fn from(error: result::DriverError) -> Self {
        match error.0 {
            sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => Self::OutOfMemory("GPU"),
            _ => Self::Gpu(error.to_string()),
        }
    }
}
