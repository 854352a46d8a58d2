//! All three passes of a 3x3 convolution by cuDNN, channels-last, with a plan for each shape.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;

use candle_core::DType;
use candle_core::cuda::cudarc::cudnn::{CudnnError, result, sys};

use super::{Cuda, Owned};
use crate::array::Target;
use crate::op::convolution::{Convolution, Pass};
use crate::op::elementwise::Combine;
use crate::{Array, Engine, Error, Result};

/// The pass, the stride, the type, and the shapes of input and output.
type Key = (Pass, usize, DType, [[usize; 4]; 2]);

pub struct Cudnn {
    plans: HashMap<Key, Plan>,
    handle: Owned<sys::cudnnHandle_t, CudnnError>,
}

struct Plan {
    input: Owned<sys::cudnnTensorDescriptor_t, CudnnError>,
    filter: Owned<sys::cudnnFilterDescriptor_t, CudnnError>,
    output: Owned<sys::cudnnTensorDescriptor_t, CudnnError>,
    convolution: Owned<sys::cudnnConvolutionDescriptor_t, CudnnError>,
    workspace_bytes: usize,
}

// The implicit products, which are the algorithms that use tensor cores on channels-last maps.
const FORWARD: sys::cudnnConvolutionFwdAlgo_t =
    sys::cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
const TO_INPUT: sys::cudnnConvolutionBwdDataAlgo_t =
    sys::cudnnConvolutionBwdDataAlgo_t::CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
const TO_FILTER: sys::cudnnConvolutionBwdFilterAlgo_t =
    sys::cudnnConvolutionBwdFilterAlgo_t::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

impl Cudnn {
    pub fn new() -> Result<Self> {
        Ok(Self {
            plans: HashMap::new(),
            handle: Owned(result::create_handle()?, result::destroy_handle),
        })
    }

    pub fn convolve(
        &mut self,
        cuda: &Cuda,
        convolution: Convolution,
        engine: &Engine,
    ) -> Result<()> {
        let Convolution { pass, stride, input, filter, output, .. } = convolution;
        let key = (
            pass,
            stride,
            input.dtype(),
            [input.axes("a convolution")?, output.axes("a convolution")?],
        );
        let plan = match self.plans.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Plan::new(self.handle.0, key)?),
        };
        if filter.dtype() == input.dtype() {
            return plan.run(self.handle.0, cuda, pass, [input, filter, output], engine);
        }
        // cuDNN sums a filter's gradient in f32, but writes it in the type of the maps.
        let rounded = engine.empty(filter.dims(), input.dtype())?;
        plan.run(self.handle.0, cuda, pass, [input, rounded.clone(), output], engine)?;
        crate::gpu::OnGpu::on_gpu(Combine::copy(&rounded, Target::overwrite(&filter)), cuda, engine)
    }
}

impl Plan {
    fn new(
        handle: sys::cudnnHandle_t,
        (pass, stride, dtype, [input, output]): Key,
    ) -> Result<Self> {
        use sys::cudnnDataType_t::{CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT};
        use sys::cudnnMathType_t::{CUDNN_FMA_MATH, CUDNN_TENSOR_OP_MATH};
        // FMA math keeps f32 strict: the default would allow TF32.
        let (kind, math) = if dtype == DType::BF16 {
            (CUDNN_DATA_BFLOAT16, CUDNN_TENSOR_OP_MATH)
        } else {
            (CUDNN_DATA_FLOAT, CUDNN_FMA_MATH)
        };
        let mut plan = Self {
            input: Owned(result::create_tensor_descriptor()?, result::destroy_tensor_descriptor),
            filter: Owned(result::create_filter_descriptor()?, result::destroy_filter_descriptor),
            output: Owned(result::create_tensor_descriptor()?, result::destroy_tensor_descriptor),
            convolution: Owned(
                result::create_convolution_descriptor()?,
                result::destroy_convolution_descriptor,
            ),
            workspace_bytes: 0,
        };
        let (x, w, y, conv) = (plan.input.0, plan.filter.0, plan.output.0, plan.convolution.0);
        // Sizes are given in NCHW order whatever the layout.
        let nchw = |[n, h, w, c]: [usize; 4]| [n, c, h, w].map(|len| len as i32);
        let (nhwc, stride) = (sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC, stride as i32);
        // SAFETY: all descriptors are live, and each is set before it is read.
        plan.workspace_bytes = unsafe {
            result::set_tensor4d_descriptor(x, nhwc, kind, nchw(input))?;
            result::set_tensor4d_descriptor(y, nhwc, kind, nchw(output))?;
            result::set_filter4d_descriptor(w, kind, nhwc, nchw([output[3], 3, 3, input[3]]))?;
            let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
            result::set_convolution2d_descriptor(
                conv,
                1,
                1,
                stride,
                stride,
                1,
                1,
                mode,
                CUDNN_DATA_FLOAT,
            )?;
            result::set_convolution_math_type(conv, math)?;
            match pass {
                Pass::Output => {
                    result::get_convolution_forward_workspace_size(handle, x, w, conv, y, FORWARD)
                }
                Pass::InputGradient => result::get_convolution_backward_data_workspace_size(
                    handle, w, y, conv, x, TO_INPUT,
                ),
                Pass::FilterGradient => result::get_convolution_backward_filter_workspace_size(
                    handle, x, y, conv, w, TO_FILTER,
                ),
            }
        }?;
        Ok(plan)
    }

    /// `arrays` are the input, the filter and the output, or their gradients.
    fn run(
        &self,
        handle: sys::cudnnHandle_t,
        cuda: &Cuda,
        pass: Pass,
        arrays: [Array; 3],
        engine: &Engine,
    ) -> Result<()> {
        let (bytes, workspace) =
            (self.workspace_bytes, engine.empty(&[self.workspace_bytes], DType::U8)?);
        let [x, w, y] = arrays.each_ref().map(|array| array.address() as *mut c_void);
        let (space, mut reads) = (workspace.address() as *mut c_void, Vec::from(arrays));
        let written = reads.remove(match pass {
            Pass::InputGradient => 0,
            Pass::FilterGradient => 1,
            Pass::Output => 2,
        });
        let (xd, wd, yd, conv) = (self.input.0, self.filter.0, self.output.0, self.convolution.0);
        let scales = [1f32, 0.0];
        let [one, zero] = scales.each_ref().map(|scale| std::ptr::from_ref(scale).cast());
        cuda.enqueue(reads, vec![written, workspace], |stream| {
            // SAFETY: the descriptors describe these arrays, and the workspace has the size asked for.
            Ok(unsafe {
                result::set_stream(handle, stream.cu_stream().cast())?;
                match pass {
                    Pass::Output => result::convolution_forward(
                        handle, one, xd, x, wd, w, conv, FORWARD, space, bytes, zero, yd, y,
                    ),
                    Pass::InputGradient => result::convolution_backward_data(
                        handle, one, wd, w, yd, y, conv, TO_INPUT, space, bytes, zero, xd, x,
                    ),
                    Pass::FilterGradient => result::convolution_backward_filter(
                        handle, one, xd, x, yd, y, conv, TO_FILTER, space, bytes, zero, wd, w,
                    ),
                }
            }?)
        })
    }
}

impl From<CudnnError> for Error {
    fn from(error: CudnnError) -> Self {
        Self::Gpu(format!("{:?}", error.0))
    }
}
