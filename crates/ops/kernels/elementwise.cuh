#pragma once

#include "common.cuh"

struct Combine {
  View out, xs, factor, addend;
  int add, count, rank;
  struct {
    int length, strides[4];
  } axes[6];  // innermost first

  // V elements along the innermost axis, whose stride is 1 or, for a repeated element, 0.
  template <int V>
  DEVICE Pack<V> read(const View& view, int offset, int stride) const {
    if (V > 1 && stride == 1) return view.get<V>(offset);
    Pack<V> repeated;
    float x = view.type == View::OTHER ? static_cast<unsigned char*>(view.data)[offset]
                                       : view.get<1>(offset)[0];
    EACH(i, V) repeated[i] = x;
    return repeated;
  }

  template <int V>
  DEVICE void run() const {
    if (thread_number() >= count / V) return;
    int index = thread_number() * V, at[4] = {};
    for (int axis = 0; axis < rank; axis++) {
      int coordinate = axis + 1 < rank ? peel(index, axes[axis].length) : index;
      EACH(array, 4) at[array] += coordinate * axes[axis].strides[array];
    }
    Pack<V> result = read<V>(xs, at[1], axes[0].strides[1]);
    if (factor) {
      Pack<V> by = read<V>(factor, at[2], axes[0].strides[2]);
      EACH(i, V) result[i] *= by[i];
    }
    if (addend) {
      Pack<V> plus = read<V>(addend, at[3], axes[0].strides[3]);
      EACH(i, V) result[i] += plus[i];
    }
    out.set(at[0], result, add);
  }
};
EXPORT_ANY_WIDTH(Combine)

struct ColumnSum {
  View xs, sum;
  Columns matrix;

  template <int V>
  DEVICE void run() const {
    Pack<V> sums = {};
    if (matrix.has_work<V>())
      xs.typed([&](auto* xs) {
        matrix.for_each_row<V>([&](int, int at) {
          Pack<V> x = load<V>(xs + at);
          EACH(i, V) sums[i] += x[i];
        });
      });
    matrix.add_up(sum.floats(), sums);
  }
};
EXPORT_ANY_WIDTH(ColumnSum)

// With `backward`, `out` holds the output's gradient and becomes the input's.
struct Gelu {
  View xs, out;
  int count, backward;

  template <int V>
  DEVICE void run() const {
    if (thread_number() >= count / V) return;
    int at = thread_number() * V;
    Pack<V> x = xs.get<V>(at), result = backward ? out.get<V>(at) : x;
    EACH(i, V) {
      // Abramowitz and Stegun's 7.1.26, as on the CPU: its exponential is the density's too.
      float bell = __expf(-0.5f * x[i] * x[i]), t = __fdividef(1, 1 + 0.23164189f * fabsf(x[i]));
      float series = (((0.5307027f * t - 0.72657603f) * t + 0.7107069f) * t - 0.14224836f) * t;
      float tail = (series + 0.1274148f) * t * bell, below = x[i] < 0 ? tail : 1 - tail;
      result[i] *= backward ? below + 0.3989423f * x[i] * bell : below;
    }
    out.set(at, result);
  }
};
EXPORT_ANY_WIDTH(Gelu)

struct KeepMask {
  View keys, out;
  int count, width;
  unsigned draw;
  float rate;

  static DEVICE unsigned mix(unsigned state, unsigned word) {
    unsigned hash = (state ^ word) + 0x9e3779b9u;
    hash = (hash ^ hash >> 16) * 0x85ebca6bu;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
    return hash ^ hash >> 16;
  }

  template <int>
  DEVICE void run() const {
    int at = thread_number();
    if (at >= count) return;
    unsigned hash = mix(mix(static_cast<unsigned*>(keys.data)[at / width], draw), at % width);
    out.floats()[at] = (hash >> 8) / float(1 << 24) < rate ? 0 : 1 / (1 - rate);
  }
};
EXPORT(KeepMask, 1)

#ifdef __CUDACC__
// Keeps the GPU busy while the host queues the kernel to be timed, so that launching is not
// counted.
struct Stall {
  int cycles;

  template <int>
  DEVICE void run() const {
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
  }
};
EXPORT(Stall, 1)
#endif
