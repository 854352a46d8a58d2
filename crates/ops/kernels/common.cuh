// What all kernels share. A kernel is a struct of arguments, which src/gpu fills in field by field,
// and a method `run<V>` in which each thread takes V neighbouring channels.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#define DEVICE __device__ __forceinline__
#define EXPORT_BOUNDED(Kernel, V, ...)                      \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) \
      Kernel##_##V(const __grid_constant__ Kernel kernel) { \
    kernel.run<V>();                                        \
  }
#else
#include "emulator.h"
#endif

#define EXPORT(Kernel, V) EXPORT_BOUNDED(Kernel, V, THREADS)
#define EXPORT_ANY_WIDTH(Kernel) \
  EXPORT(Kernel, 1)              \
  EXPORT(Kernel, 8)
#define UNROLL _Pragma("unroll")
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

constexpr int THREADS = 256;
constexpr int WARP = 32;

DEVICE int thread_number() { return blockIdx.x * THREADS + threadIdx.x; }

// Takes the fastest-running coordinate off a row-major index.
DEVICE int peel(int& index, int length) {
  unsigned rest = unsigned(index) / unsigned(length);
  int coordinate = index - rest * length;
  index = rest;
  return coordinate;
}

DEVICE bool within(int index, int length) { return unsigned(index) < unsigned(length); }

// The sum over each aligned group of `lanes` threads, a power of two. The whole warp must call it.
DEVICE float group_sum(float x, int lanes = WARP) {
  for (int step = lanes / 2; step > 0; step /= 2) x += __shfl_xor_sync(~0u, x, step);
  return x;
}

DEVICE float group_max(float x, int lanes = WARP) {
  for (int step = lanes / 2; step > 0; step /= 2) x = fmaxf(x, __shfl_xor_sync(~0u, x, step));
  return x;
}

// Adds the sum of a block's `x` to `total`.
DEVICE void add_block_sum(float* total, float x) {
  __shared__ float parts[THREADS / WARP];
  x = group_sum(x);
  if (threadIdx.x % WARP == 0) parts[threadIdx.x / WARP] = x;
  __syncthreads();
  if (threadIdx.x == 0) {
    EACH(warp, THREADS / WARP - 1) x += parts[warp + 1];
    atomicAdd(total, x);
  }
  __syncthreads();
}

struct Bf16 {
  unsigned short bits;
};

// Two numbers rounded to the nearest bf16, the first in the low half.
DEVICE unsigned round_pair(float low, float high) {
#ifdef __CUDACC__
  __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return *reinterpret_cast<unsigned*>(&pair);
#else
  return round_to_bf16(low) | round_to_bf16(high) << 16;
#endif
}

// V elements that move as one, or as two halves where they exceed 16 bytes.
template <class T, int V>
struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Vector {
  T lanes[V];
  DEVICE T& operator[](int lane) { return lanes[lane]; }
  DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};

template <int V>
using Pack = Vector<float, V>;

template <int V>
DEVICE Pack<V> load(const float* at) {
  return *reinterpret_cast<const Pack<V>*>(at);
}

template <int V>
DEVICE Pack<V> load(const Bf16* at) {
  Pack<V> pack;
  if constexpr (V == 1) {
    pack[0] = __uint_as_float(unsigned(at->bits) << 16);
  } else {
    auto pairs = *reinterpret_cast<const Vector<unsigned, V / 2>*>(at);
    EACH(i, V) pack[i] = __uint_as_float(i % 2 ? pairs[i / 2] & 0xffff0000u : pairs[i / 2] << 16);
  }
  return pack;
}

template <int V>
DEVICE void store(float* at, Pack<V> pack) {
  *reinterpret_cast<Pack<V>*>(at) = pack;
}

template <int V>
DEVICE void store(Bf16* at, Pack<V> pack) {
  if constexpr (V == 1) {
    at->bits = round_pair(pack[0], 0);
  } else {
    Vector<unsigned, V / 2> pairs;
    EACH(i, V / 2) pairs[i] = round_pair(pack[2 * i], pack[2 * i + 1]);
    *reinterpret_cast<Vector<unsigned, V / 2>*>(at) = pairs;
  }
}

// An array whose element type is known at run time. An absent one has no data.
struct View {
  enum Type { F32, BF16, OTHER };
  void* data;
  Type type;

  DEVICE explicit operator bool() const { return data != nullptr; }
  DEVICE float* floats() const { return static_cast<float*>(data); }

  // Calls `body` with a typed pointer. Loops that wait on many loads go inside, so that no branch
  // stands between the loads.
  template <class Body>
  DEVICE auto typed(Body body) const {
    return type == BF16 ? body(static_cast<Bf16*>(data)) : body(floats());
  }

  template <int V>
  DEVICE Pack<V> get(int index) const {
    return typed([&](auto* data) { return load<V>(data + index); });
  }

  template <int V>
  DEVICE void set(int index, Pack<V> pack, bool add = false) const {
    if (add) {
      Pack<V> before = get<V>(index);
      EACH(i, V) pack[i] += before[i];
    }
    typed([&](auto* data) { store(data + index, pack); });
  }
};

struct Grid {
  int rows, cols;
};

// Maps whose cells make up one sequence of tokens.
struct Levels {
  int count, cells;
  Grid grids[4];

  // The map of a token, which becomes the number of its cell there.
  DEVICE Grid locate(int& token) const {
    int level = 0;
    while (token >= grids[level].rows * grids[level].cols) {
      token -= grids[level].rows * grids[level].cols;
      level++;
    }
    return grids[level];
  }
};

// A matrix that a block walks down, each thread staying with its own V columns.
struct Columns {
  int rows, width;
  int lanes;  // threads side by side in a row

  template <int V>
  DEVICE int channel() const {
    return (blockIdx.y * lanes + threadIdx.x % lanes) * V;
  }

  template <int V>
  DEVICE bool has_work() const {
    return threadIdx.x < THREADS / lanes * lanes && channel<V>() < width;
  }

  template <int V, class Body>
  DEVICE void for_each_row(Body body) const {
    int depth = THREADS / lanes;
#pragma unroll 2
    for (int row = blockIdx.x * depth + threadIdx.x / lanes; row < rows; row += gridDim.x * depth)
      body(row, row * width + channel<V>());
  }

  // Adds the block's partial sums to `total`. All its threads must call it.
  template <int V>
  DEVICE void add_up(float* total, Pack<V> sums) const {
    __shared__ Pack<V> parts[THREADS];
    parts[threadIdx.x] = sums;
    __syncthreads();
    int column = blockIdx.y * lanes * V + threadIdx.x;
    if (threadIdx.x < lanes * V && column < width) {
      float sum = 0;
      for (int row = 0; row < THREADS / lanes; row++)
        sum += parts[row * lanes + threadIdx.x / V][threadIdx.x % V];
      atomicAdd(total + column, sum);
    }
    __syncthreads();
  }
};
