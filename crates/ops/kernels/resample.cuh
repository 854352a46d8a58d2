#pragma once

#include "common.cuh"

// A block takes a slab of channels of one output row: first down the rows into a line in shared
// memory, then along that line.
struct Resample {
  static constexpr int LINE = 6144;

  View xs, row_table, col_table, out;
  Grid from, to;
  int xs_taps, out_taps, width, slab, add;

  // The weighted sum for output `at` of the `outputs` in a table.
  template <int V, class Read>
  static DEVICE Pack<V> mix(const View& table, int outputs, int at, Read read) {
    const unsigned *starts = static_cast<unsigned*>(table.data), *terms = starts + outputs + 1;
    Pack<V> sum = {};
    int end = starts[at + 1];
#pragma unroll 3
    for (int term = starts[at]; term < end; term++) {
      Pack<V> x = read(terms[2 * term]);
      EACH(i, V) sum[i] += __uint_as_float(terms[2 * term + 1]) * x[i];
    }
    return sum;
  }

  // Where a sub-cell's channels lie within its row, or a sub-row within its map.
  static DEVICE int place(unsigned index, int taps, int cell_stride, int tap_stride) {
    return taps == 1 ? index * cell_stride : index / 3 * cell_stride + index % 3 * tap_stride;
  }

  template <int V>
  DEVICE void run() const {
    // Halves of a pack lie apart, so that neighbouring threads meet different banks.
    constexpr int HALF = V > 1 ? V / 2 : 1;
    __shared__ Pack<HALF> line[V / HALF][LINE / V];
    int sample = blockIdx.x, first = peel(sample, (width + slab - 1) / slab) * slab;
    int row = peel(sample, to.rows * out_taps), lanes = min(slab, width - first) / V;

    int xs_cell = xs_taps * xs_taps * width, xs_row = from.cols * xs_cell;
    xs.typed([&](auto* xs) {
      for (int index = threadIdx.x; index < from.cols * xs_taps * lanes; index += THREADS) {
        int col = index, lane = peel(col, lanes);
        auto* top = xs + sample * from.rows * xs_row + place(col, xs_taps, xs_cell, width) + first +
                    lane * V;
        Pack<V> sum = mix<V>(row_table, to.rows * out_taps, row, [&](unsigned source) {
          return load<V>(top + place(source, xs_taps, xs_row, xs_taps * width));
        });
        EACH(half, V / HALF) line[half][index] = load<HALF>(&sum[half * HALF]);
      }
    });
    __syncthreads();

    int out_cell = out_taps * out_taps * width, out_row = to.cols * out_cell;
    int start =
        sample * to.rows * out_row + place(row, out_taps, out_row, out_taps * width) + first;
    for (int index = threadIdx.x; index < to.cols * out_taps * lanes; index += THREADS) {
      int col = index, lane = peel(col, lanes);
      Pack<V> sum = mix<V>(col_table, to.cols * out_taps, col, [&](unsigned source) {
        Pack<V> x;
        EACH(half, V / HALF) store(&x[half * HALF], line[half][source * lanes + lane]);
        return x;
      });
      out.set(start + place(col, out_taps, out_cell, width) + lane * V, sum, add);
    }
  }
};
EXPORT_ANY_WIDTH(Resample)
