#pragma once

#include "common.cuh"

// Calls `visit` with each tap of a token's window, and the token under it; zeros outside the map.
template <int V, class T, class Visit>
DEVICE void for_each_tap(const T* xs, const Levels& levels, int token, int width, Visit visit) {
  int cell = token % levels.cells;
  Grid grid = levels.locate(cell);
  int col = peel(cell, grid.cols);
  EACH(tap, 9) {
    int down = tap / 3 - 1, across = tap % 3 - 1;
    Pack<V> x = {};
    if (within(cell + down, grid.rows) && within(col + across, grid.cols))
      x = load<V>(xs + (token + down * grid.cols + across) * width);
    visit(tap, x);
  }
}

struct Depthwise {
  View xs, taps, bias, out;
  Levels levels;
  int count, width, flipped;

  template <int V>
  DEVICE void run() const {
    if (thread_number() >= count / V) return;
    int token = thread_number() * V, channel = peel(token, width);
    Pack<V> sum = bias ? bias.get<V>(channel) : Pack<V>{};
    xs.typed([&](auto* xs) {
      for_each_tap<V>(xs + channel, levels, token, width, [&](int tap, Pack<V> x) {
        Pack<V> weight = load<V>(taps.floats() + (flipped ? 8 - tap : tap) * width + channel);
        EACH(i, V) sum[i] += weight[i] * x[i];
      });
    });
    out.set(token * width + channel, sum);
  }
};
EXPORT_ANY_WIDTH(Depthwise)

struct DepthwiseTapsBackward {
  View xs, gradient, to_taps;
  Levels levels;
  Columns matrix;

  template <int V>
  DEVICE void run() const {
    Pack<V> sums[9] = {};
    if (matrix.has_work<V>())
      xs.typed([&](auto* xs) {
        matrix.for_each_row<V>([&](int token, int at) {
          Pack<V> slope = gradient.get<V>(at);
          for_each_tap<V>(xs + matrix.channel<V>(), levels, token, matrix.width,
                          [&](int tap, Pack<V> x) {
                            EACH(i, V) sums[tap][i] += slope[i] * x[i];
                          });
        });
      });
    EACH(tap, 9) matrix.add_up(to_taps.floats() + tap * matrix.width, sums[tap]);
  }
};
EXPORT_ANY_WIDTH(DepthwiseTapsBackward)
