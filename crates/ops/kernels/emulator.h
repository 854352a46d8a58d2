// Enough of CUDA to run the kernels on the host, for tests. The threads of a block are coroutines
// that take turns at each barrier and shuffle; blocks run one after another.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <vector>

#define DEVICE inline
#define __shared__ static

// Returns the size of the arguments, so that the caller can check its own idea of them.
#define EXPORT_BOUNDED(Kernel, V, ...)                                                   \
  extern "C" size_t Kernel##_##V(const void* arguments, const Dim3* grid, int threads) { \
    Kernel kernel;                                                                       \
    std::memcpy(&kernel, arguments, sizeof kernel);                                      \
    emulator::launch(*grid, threads, [&] { kernel.run<V>(); });                          \
    return sizeof kernel;                                                                \
  }

using std::isfinite, std::max, std::min;

struct Dim3 {
  int x, y, z;
};

static Dim3 threadIdx, blockIdx, gridDim;

namespace emulator {

// A thread is started with ucontext, once. It takes its turns by longjmp, which needs no system
// call.
struct Thread {
  jmp_buf resume;
  std::vector<char> stack;
  bool running;
};

struct Barrier {
  int waiting, round;
};

static jmp_buf scheduler;
static std::vector<Thread> threads(1024);
static std::function<void()> body;
static int block_threads;
static Barrier block_barrier, warp_barriers[32];

__attribute__((noinline)) inline void yield() {
  if (!_setjmp(threads[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

inline void wait(Barrier& barrier, int parties) {
  int round = barrier.round;
  if (++barrier.waiting == parties) barrier = {0, round + 1};
  while (barrier.round == round) yield();
}

inline void live() {
  for (;; yield()) body(), threads[threadIdx.x].running = false;
}

__attribute__((noinline)) inline void give_turn(Thread& thread) {
  if (_setjmp(scheduler)) return;
  if (!thread.stack.empty()) _longjmp(thread.resume, 1);
  ucontext_t start;
  getcontext(&start);
  thread.stack.resize(1 << 16);
  start.uc_stack.ss_sp = thread.stack.data(), start.uc_stack.ss_size = thread.stack.size();
  makecontext(&start, live, 0);
  setcontext(&start);
}

inline void run_block() {
  for (int index = 0; index < block_threads; index++) threads[index].running = true;
  for (int running = block_threads; running > 0;) {
    for (threadIdx.x = 0; threadIdx.x < block_threads; threadIdx.x++) {
      if (!threads[threadIdx.x].running) continue;
      give_turn(threads[threadIdx.x]);
      running -= !threads[threadIdx.x].running;
    }
  }
}

inline void launch(Dim3 grid, int count, std::function<void()> kernel) {
  gridDim = grid, block_threads = count, body = kernel;
  for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) run_block();
}

}  // namespace emulator

inline void __syncthreads() { emulator::wait(emulator::block_barrier, emulator::block_threads); }

inline float __shfl_xor_sync(unsigned, float x, int step) {
  static float offered[1024];
  emulator::Barrier& warp = emulator::warp_barriers[threadIdx.x / 32];
  offered[threadIdx.x] = x;
  emulator::wait(warp, 32);
  x = offered[threadIdx.x ^ step];
  emulator::wait(warp, 32);
  return x;
}

inline void atomicAdd(float* total, float x) { *total += x; }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline float __fdividef(float x, float y) { return x / y; }
#define __expf std::exp

inline float __uint_as_float(unsigned bits) {
  float x;
  std::memcpy(&x, &bits, sizeof x);
  return x;
}

inline unsigned round_to_bf16(float x) {
  unsigned bits;
  std::memcpy(&bits, &x, sizeof bits);
  return std::isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
