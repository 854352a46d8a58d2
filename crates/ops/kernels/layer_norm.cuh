#pragma once

#include "common.cuh"

// A thread's share of a row that one warp takes. The first packs are loaded together and stay in
// registers; those of a longer row are read again each time.
template <int V>
struct Row {
  static constexpr int HELD = 8;
  View view;
  int start, width;
  Pack<V> held[HELD];

  static DEVICE int channel(int pack) { return (pack * WARP + threadIdx.x % WARP) * V; }

  // Without `wanted`, a row of zeros.
  DEVICE Row(View source, int row, int width, bool wanted = true)
      : view(wanted ? source : View{}), start(row * width), width(width), held{} {
    if (view)
      view.typed([&](auto* data) {
        EACH(pack, HELD)
          if (channel(pack) < width) held[pack] = load<V>(data + start + channel(pack));
      });
  }

  DEVICE Pack<V> read(int channel) const { return view ? view.get<V>(start + channel) : Pack<V>{}; }

  // Calls `body` with each first channel, and the pack there of this row and of the others.
  template <class Body, class... Rows>
  DEVICE void for_each(Body body, const Rows&... others) const {
    EACH(pack, HELD)
      if (channel(pack) < width) body(channel(pack), held[pack], others.held[pack]...);
    for (int at = channel(HELD); at < width; at += WARP * V) body(at, read(at), others.read(at)...);
  }

  // The mean and the inverse deviation.
  DEVICE Pack<2> moments(float eps) const {
    float sum = 0, squares = 0;
    for_each([&](int, Pack<V> x) {
      EACH(i, V) sum += x[i];
    });
    float mean = group_sum(sum) / width;
    for_each([&](int, Pack<V> x) {
      EACH(i, V) squares += (x[i] - mean) * (x[i] - mean);
    });
    return {mean, rsqrtf(group_sum(squares) / width + eps)};
  }
};

struct RowNorm {
  View xs, weight, bias;
  int rows, width;
  float eps;
};

struct NormaliseRows {
  RowNorm norm;
  View out;

  template <int V>
  DEVICE void run() const {
    int row = thread_number() / WARP;
    if (row >= norm.rows) return;
    Row<V> xs(norm.xs, row, norm.width);
    Pack<2> moments = xs.moments(norm.eps);
    xs.for_each([&](int channel, Pack<V> x) {
      Pack<V> weight = load<V>(norm.weight.floats() + channel);
      Pack<V> bias = load<V>(norm.bias.floats() + channel);
      EACH(i, V) x[i] = (x[i] - moments[0]) * moments[1] * weight[i] + bias[i];
      out.set(xs.start + channel, x);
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
    int row = thread_number() / WARP, width = norm.width;
    if (row >= norm.rows) return;
    Row<V> xs(norm.xs, row, width), sums(to_xs, row, width, add), slopes(gradient, row, width);
    Pack<2> moments = xs.moments(norm.eps);
    auto for_each_slope = [&](auto body) {
      auto step = [&](int channel, Pack<V> unit, Pack<V> slope, Pack<V> sum) {
        Pack<V> weight = load<V>(norm.weight.floats() + channel);
        EACH(i, V) unit[i] = (unit[i] - moments[0]) * moments[1], slope[i] *= weight[i];
        body(channel, unit, slope, sum);
      };
      xs.for_each(step, slopes, sums);
    };
    float shift = 0, stretch = 0;
    for_each_slope([&](int, Pack<V> unit, Pack<V> slope, Pack<V>) {
      EACH(i, V) shift += slope[i], stretch += slope[i] * unit[i];
    });
    shift = group_sum(shift) / width, stretch = group_sum(stretch) / width;
    for_each_slope([&](int channel, Pack<V> unit, Pack<V> slope, Pack<V> sum) {
      EACH(i, V) sum[i] += (slope[i] - shift - stretch * unit[i]) * moments[1];
      to_xs.set(xs.start + channel, sum);
    });
    if (saved_moments && threadIdx.x % WARP == 0) saved_moments.set(2 * row, moments);
  }
};
EXPORT(NormaliseRowsBackward, 1)
EXPORT_BOUNDED(NormaliseRowsBackward, 4, THREADS, 2)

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
