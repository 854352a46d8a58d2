// Every GPU kernel, as one translation unit. nvcc compiles it to PTX; the tests also compile it for
// the host, where emulator.h stands in for the GPU.

#include "adamw.cuh"
#include "attention.cuh"
#include "batch_norm.cuh"
#include "deformable.cuh"
#include "depthwise.cuh"
#include "elementwise.cuh"
#include "layer_norm.cuh"
#include "loss.cuh"
#include "resample.cuh"
#include "rotary.cuh"
#include "softmax.cuh"
#include "windows.cuh"
