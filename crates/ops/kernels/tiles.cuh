// 64x64 products of bf16 on tensor cores, by a block of four warps: with `wgmma` on Hopper, with
// `mma` on other GPUs from Ampere on, and by plain loops on the host.
#pragma once

#include "common.cuh"

constexpr int TILE = 64;
constexpr int TILE_THREADS = 128;

// A matrix in registers. A thread holds, of each eight columns, two in each of two rows.
DEVICE int row_of(int element) {
  return threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4 + element / 2 % 2 * 8;
}
DEVICE int col_of(int element) { return element / 4 * 8 + threadIdx.x % 4 * 2 + element % 2; }

struct Sums {
  float elements[32];
  DEVICE float& operator[](int element) { return elements[element]; }
};

// The same layout in bf16, as the left side of a product.
struct Operand {
  unsigned pairs[16];
};

DEVICE Operand rounded(Sums& sums) {
  Operand operand;
  EACH(pair, 16) operand.pairs[pair] = round_pair(sums[2 * pair], sums[2 * pair + 1]);
  return operand;
}

// A matrix in shared memory. The 16-byte pieces of each row are permuted by the row's number, which
// spreads columns over the banks and is the layout that `wgmma` reads.
struct alignas(1024) Tile {
  Vector<Bf16, 8> pieces[TILE][8];
  DEVICE Vector<Bf16, 8>& piece(int row, int index) { return pieces[row][index ^ row % 8]; }
};

#ifdef __CUDACC__

DEVICE unsigned shared_address(const void* at) { return __cvta_generic_to_shared(at); }

// Starts to copy a piece, or zeros.
DEVICE void fetch(Vector<Bf16, 8>& piece, const Bf16* from, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&piece)),
               "l"(from), "r"(exists ? 16 : 0));
}

DEVICE void finish_fetching() {
  asm volatile("cp.async.wait_all;" ::: "memory");
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

DEVICE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

#else

inline void fetch(Vector<Bf16, 8>& piece, const Bf16* from, bool exists) {
  piece = exists ? *reinterpret_cast<const Vector<Bf16, 8>*>(from) : Vector<Bf16, 8>{};
}

inline void finish_fetching() { __syncthreads(); }
inline float power_of_two(float x) { return std::exp2(x); }

#endif

// `multiply` starts `sums = left @ right`, with `right` TRANSPOSED or not, on top of `sums` with
// ADD. They may be read after `settle`.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// Keeps the compiler from moving uses of the sums across the asynchronous instructions.
DEVICE void pin(Sums& sums) {
  EACH(element, 32) asm volatile("" : "+f"(sums[element])::"memory");
}

#define EIGHT_SUMS(at)                                                                            \
  "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3]), "+f"(sums[at + 4]), \
      "+f"(sums[at + 5]), "+f"(sums[at + 6]), "+f"(sums[at + 7])

template <bool TRANSPOSED, bool ADD>
DEVICE void multiply(Sums& sums, Operand left, Tile& right) {
  // 128-byte swizzling, and 1024 bytes from one group of eight rows to the next; all in 16s.
  unsigned long long tile = 1ull << 62 | 64ull << 32 | 64ull << 16 | shared_address(&right) >> 4;
  if (ADD) pin(sums);
  // ptxas 13.0 reuses the registers of a loop-invariant left side and never restores them. This
  // changes nothing, as a shared address has no such high bits, but the side is no longer
  // invariant.
  if (!ADD)
    EACH(pair, 16) left.pairs[pair] ^= shared_address(&right) >> 24;
  EACH(pair, 16) asm volatile("" : "+r"(left.pairs[pair])::"memory");
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  EACH(step, 4) {
    const unsigned* a = left.pairs + 4 * step;
    asm volatile(
        "{ .reg .pred add; setp.ne.b32 add, %37, 0;\n"
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
        "%19, "
        "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
        "{%32, %33, %34, %35}, %36, add, 1, 1, %38; }"
        : EIGHT_SUMS(0), EIGHT_SUMS(8), EIGHT_SUMS(16), EIGHT_SUMS(24)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(tile + step * (TRANSPOSED ? 2 : 128)),
          "r"(int(ADD || step > 0)), "n"(TRANSPOSED ? 0 : 1));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <class... All>
DEVICE void settle(All&... sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  (pin(sums), ...);
}

#else

template <class... All>
DEVICE void settle(All&...) {}

template <bool TRANSPOSED, bool ADD>
DEVICE void multiply(Sums& sums, Operand left, Tile& right) {
  if (!ADD) sums = {};
#ifdef __CUDACC__
  int row = threadIdx.x % 8, low = threadIdx.x / 8 % 2, high = threadIdx.x / 16 % 2;
  EACH(step, 4)
    EACH(cols, 4) {
      const unsigned* a = left.pairs + 4 * step;
      unsigned b[4];
      if (TRANSPOSED)
        asm volatile(
            "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
            : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
            : "r"(shared_address(&right.piece(16 * cols + 8 * high + row, 2 * step + low))));
      else
        asm volatile(
            "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
            : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
            : "r"(shared_address(&right.piece(16 * step + 8 * low + row, 2 * cols + high))));
      EACH(half, 2) {
        float* c = &sums[8 * cols + 4 * half];
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, "
            "%7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * half]), "r"(b[2 * half + 1]));
      }
    }
#else
  static float whole[TILE][TILE];
  EACH(element, 32)
    whole[row_of(element)][col_of(element)] =
        load<1>(reinterpret_cast<Bf16*>(left.pairs) + element)[0];
  __syncthreads();
  EACH(element, 32)
    EACH(inner, TILE) {
      int row = TRANSPOSED ? col_of(element) : inner, col = TRANSPOSED ? inner : col_of(element);
      sums[element] +=
          whole[row_of(element)][inner] * load<1>(&right.piece(row, col / 8)[col % 8])[0];
    }
  __syncthreads();
#endif
}

#endif
