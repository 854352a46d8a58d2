// Kernels over strided 3x3 windows: unfolding for convolutions, and max-pooling.
#pragma once

#include <type_traits>

#include "common.cuh"

// How the cells of a map and the windows over it meet. Both are counted through the whole batch.
struct Windows {
  Grid map, grid;
  int batch, stride, width;

  DEVICE int count() const { return batch * grid.rows * grid.cols; }
  DEVICE int cells() const { return batch * map.rows * map.cols; }

  // Calls `visit` with each tap of a window and the cell under it, which is negative in the
  // padding.
  template <class Visit>
  DEVICE void for_each_under(int window, Visit visit) const {
    int left = peel(window, grid.cols) * stride - 1, top = peel(window, grid.rows) * stride - 1;
    EACH(tap, 9) {
      int y = top + tap / 3, x = left + tap % 3;
      visit(tap, within(y, map.rows) && within(x, map.cols) ? (window * map.rows + y) * map.cols + x
                                                            : -1);
    }
  }

  // Calls `visit` with each window over a cell, and its tap there.
  template <class Visit>
  DEVICE void for_each_over(int cell, Visit visit) const {
    int x = peel(cell, map.cols), y = peel(cell, map.rows), row = y + 1, col = x + 1;
    int first_down = peel(row, stride), first_across = peel(col, stride);
    EACH(step, 9) {
      int down = first_down + step / 3 * stride, across = first_across + step % 3 * stride;
      if (down < 3 && across < 3 && within(row - step / 3, grid.rows) &&
          within(col - step % 3, grid.cols))
        visit((cell * grid.rows + row - step / 3) * grid.cols + col - step % 3, 3 * down + across);
    }
  }
};

struct Unfold {
  View map, windows;
  Windows at;

  template <int V>
  DEVICE void run() const {
    int window = thread_number(), channel = peel(window, at.width / V) * V;
    if (window >= at.count()) return;
    map.typed([&](auto* map) {
      using Raw = Vector<std::remove_pointer_t<decltype(map)>, V>;
      Raw cells[9] = {};
      at.for_each_under(window, [&](int tap, int cell) {
        if (cell >= 0) cells[tap] = *reinterpret_cast<Raw*>(map + cell * at.width + channel);
      });
      Raw* out = static_cast<Raw*>(windows.data) + (9 * window * at.width + channel) / V;
      EACH(tap, 9) out[tap * at.width / V] = cells[tap];
    });
  }
};
EXPORT_ANY_WIDTH(Unfold)

struct Fold {
  View windows, map;
  Windows at;

  template <int V>
  DEVICE void run() const {
    int cell = thread_number(), channel = peel(cell, at.width / V) * V;
    if (cell >= at.cells()) return;
    Pack<V> sum = {};
    windows.typed([&](auto* windows) {
      at.for_each_over(cell, [&](int window, int tap) {
        Pack<V> x = load<V>(windows + (9 * window + tap) * at.width + channel);
        EACH(i, V) sum[i] += x[i];
      });
    });
    map.set(cell * at.width + channel, sum);
  }
};
EXPORT_ANY_WIDTH(Fold)

template <int V>
using Winners = Vector<unsigned char, V>;

struct MaxPool {
  View xs, out, winners;
  Windows at;

  template <int V>
  DEVICE void run() const {
    int window = thread_number(), channel = peel(window, at.width / V) * V;
    if (window >= at.count()) return;
    Pack<V> best;
    Winners<V> best_tap;
    EACH(i, V) best[i] = -INFINITY, best_tap[i] = 4;
    xs.typed([&](auto* xs) {
      at.for_each_under(window, [&](int tap, int cell) {
        Pack<V> x = load<V>(xs + max(cell, 0) * at.width + channel);
        EACH(i, V)
          if (cell >= 0 && (x[i] > best[i] || x[i] != x[i])) best[i] = x[i], best_tap[i] = tap;
      });
    });
    out.set(thread_number() * V, best);
    static_cast<Winners<V>*>(winners.data)[thread_number()] = best_tap;
  }
};
EXPORT_ANY_WIDTH(MaxPool)

struct MaxPoolBackward {
  View gradient, winners, to_xs;
  Windows at;

  template <int V>
  DEVICE void run() const {
    int cell = thread_number(), channel = peel(cell, at.width / V) * V;
    if (cell >= at.cells()) return;
    Pack<V> sum = {};
    gradient.typed([&](auto* gradient) {
      at.for_each_over(cell, [&](int window, int tap) {
        Pack<V> slope = load<V>(gradient + window * at.width + channel);
        Winners<V> best_tap =
            static_cast<Winners<V>*>(winners.data)[(window * at.width + channel) / V];
        EACH(i, V)
          if (best_tap[i] == tap) sum[i] += slope[i];
      });
    });
    to_xs.set(cell * at.width + channel, sum);
  }
};
EXPORT_ANY_WIDTH(MaxPoolBackward)
