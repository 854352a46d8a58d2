#pragma once

#include "common.cuh"

// One warp takes one row. Its later passes over the row come from the L1 cache.
struct RowNorm {
  View xs, weight, bias;
  int rows, width;
  float eps;

  DEVICE int row() const { return thread_number() / WARP; }

  template <int V, class Body>
  DEVICE void for_each_channel(Body body) const {
#pragma unroll 4
    for (int channel = threadIdx.x % WARP * V; channel < width; channel += WARP * V)
      body(channel, row() * width + channel, load<V>(xs.floats() + row() * width + channel));
  }

  // The row's mean and inverse deviation.
  template <int V>
  DEVICE Pack<2> moments() const {
    float sum = 0, squares = 0;
    for_each_channel<V>([&](int, int, Pack<V> x) {
      EACH(i, V) sum += x[i];
    });
    float mean = group_sum(sum) / width;
    for_each_channel<V>([&](int, int, Pack<V> x) {
      EACH(i, V) squares += (x[i] - mean) * (x[i] - mean);
    });
    return {mean, rsqrtf(group_sum(squares) / width + eps)};
  }
};

struct NormaliseRows {
  RowNorm norm;
  View out;

  template <int V>
  DEVICE void run() const {
    if (norm.row() >= norm.rows) return;
    Pack<2> moments = norm.moments<V>();
    out.typed([&](auto* out) {
      norm.for_each_channel<V>([&](int channel, int at, Pack<V> x) {
        Pack<V> weight = load<V>(norm.weight.floats() + channel),
                bias = load<V>(norm.bias.floats() + channel);
        EACH(i, V) x[i] = (x[i] - moments[0]) * moments[1] * weight[i] + bias[i];
        store(out + at, x);
      });
    });
  }
};
EXPORT(NormaliseRows, 1)
EXPORT(NormaliseRows, 4)

struct NormaliseRowsBackward {
  RowNorm norm;
  View gradient, to_xs, saved_moments;
  int add;

  template <int V>
  DEVICE void run() const {
    if (norm.row() >= norm.rows) return;
    Pack<2> moments = norm.moments<V>();
    if (saved_moments && threadIdx.x % WARP == 0) saved_moments.set(2 * norm.row(), moments);
    gradient.typed([&](auto* gradient) {
      auto for_each_slope = [&](auto body) {
        norm.for_each_channel<V>([&](int channel, int at, Pack<V> unit) {
          Pack<V> slope = load<V>(gradient + at), weight = load<V>(norm.weight.floats() + channel);
          EACH(i, V) unit[i] = (unit[i] - moments[0]) * moments[1], slope[i] *= weight[i];
          body(at, unit, slope);
        });
      };
      float shift = 0, stretch = 0;
      for_each_slope([&](int, Pack<V> unit, Pack<V> slope) {
        EACH(i, V) shift += slope[i], stretch += slope[i] * unit[i];
      });
      shift = group_sum(shift) / norm.width, stretch = group_sum(stretch) / norm.width;
      for_each_slope([&](int at, Pack<V> unit, Pack<V> slope) {
        EACH(i, V) slope[i] = (slope[i] - shift - stretch * unit[i]) * moments[1];
        to_xs.set(at, slope, add);
      });
    });
  }
};
EXPORT(NormaliseRowsBackward, 1)
EXPORT(NormaliseRowsBackward, 4)

struct RowAffineBackward {
  View xs, gradient, moments, to_weight, to_bias;
  Columns matrix;

  template <int V>
  DEVICE void run() const {
    Pack<V> by_weight = {}, by_bias = {};
    if (matrix.has_work<V>())
      gradient.typed([&](auto* gradient) {
        matrix.for_each_row<V>([&](int row, int at) {
          Pack<V> x = load<V>(xs.floats() + at), slope = load<V>(gradient + at);
          Pack<2> of_row = load<2>(moments.floats() + 2 * row);
          EACH(i, V)
            by_weight[i] += slope[i] * (x[i] - of_row[0]) * of_row[1], by_bias[i] += slope[i];
        });
      });
    matrix.add_up(to_weight.floats(), by_weight);
    matrix.add_up(to_bias.floats(), by_bias);
  }
};
EXPORT_ANY_WIDTH(RowAffineBackward)
