#pragma once

#include "common.cuh"

// Sums the distances from one of the samples, and their squares: (2, width).
struct ChannelMoments {
  View xs, sums;
  Columns matrix;

  template <int V>
  DEVICE void run() const {
    Pack<V> firsts = {}, seconds = {};
    if (matrix.has_work<V>())
      xs.typed([&](auto* xs) {
        Pack<V> pivot = load<V>(xs + matrix.rows / 2 * matrix.width + matrix.channel<V>());
        matrix.for_each_row<V>([&](int, int at) {
          Pack<V> x = load<V>(xs + at);
          EACH(i, V)
            firsts[i] += x[i] - pivot[i], seconds[i] += (x[i] - pivot[i]) * (x[i] - pivot[i]);
        });
      });
    matrix.add_up(sums.floats(), firsts);
    matrix.add_up(sums.floats() + matrix.width, seconds);
  }
};
EXPORT_ANY_WIDTH(ChannelMoments)

struct BatchStatistics {
  View xs, sums, mean, variance, running_mean, running_variance;
  int rows, width;
  float momentum;

  template <int>
  DEVICE void run() const {
    int channel = thread_number();
    if (channel >= width) return;
    float offset = sums.floats()[channel] / rows;
    float centre = xs.get<1>(rows / 2 * width + channel)[0] + offset;
    float spread = sums.floats()[width + channel] / rows - offset * offset;
    if (spread < 0) spread = 0;
    mean.floats()[channel] = centre, variance.floats()[channel] = spread;
    float unbiased = spread * rows / (rows - 1);
    if (!isfinite(unbiased)) return;
    running_mean.floats()[channel] += momentum * (centre - running_mean.floats()[channel]);
    running_variance.floats()[channel] +=
        momentum * (unbiased - running_variance.floats()[channel]);
  }
};
EXPORT(BatchStatistics, 1)

struct ChannelNorm {
  View xs, mean, variance, weight, bias;
  Columns matrix;
  float eps, floor;  // outputs at or below the floor are zeroed

  template <int V>
  struct Affine {
    Pack<V> mean, inverse_deviation, scale, bias;
    DEVICE float of(float x, int i) const { return (x - mean[i]) * scale[i] + bias[i]; }
  };

  template <int V>
  DEVICE Affine<V> affine() const {
    auto own = [&](const View& view) { return load<V>(view.floats() + matrix.channel<V>()); };
    Affine<V> affine = {own(mean), own(variance), own(weight), own(bias)};
    EACH(i, V) {
      affine.inverse_deviation[i] = rsqrtf(affine.inverse_deviation[i] + eps);
      affine.scale[i] *= affine.inverse_deviation[i];
    }
    return affine;
  }

  // Calls `body` with the normalised input, and the gradient that gets past ReLU.
  template <int V, class Body>
  DEVICE void for_each_slope(const Affine<V>& affine, const View& gradient, Body body) const {
    xs.typed([&](auto* xs) {
      gradient.typed([&](auto* gradient) {
        matrix.for_each_row<V>([&](int, int at) {
          Pack<V> x = load<V>(xs + at), slope = load<V>(gradient + at);
          EACH(i, V) {
            if (affine.of(x[i], i) <= floor) slope[i] = 0;
            x[i] = (x[i] - affine.mean[i]) * affine.inverse_deviation[i];
          }
          body(gradient + at, x, slope);
        });
      });
    });
  }
};

struct NormaliseChannels {
  ChannelNorm norm;
  View out;

  template <int V>
  DEVICE void run() const {
    if (!norm.matrix.has_work<V>()) return;
    auto affine = norm.affine<V>();
    norm.matrix.for_each_row<V>([&](int, int at) {
      Pack<V> x = norm.xs.get<V>(at);
      EACH(i, V) x[i] = affine.of(x[i], i) <= norm.floor ? 0 : affine.of(x[i], i);
      out.set(at, x);
    });
  }
};
EXPORT_ANY_WIDTH(NormaliseChannels)

// Sums the weight's gradient, then the bias's: (2, width).
struct ChannelAffineBackward {
  ChannelNorm norm;
  View gradient, sums;

  template <int V>
  DEVICE void run() const {
    Pack<V> by_weight = {}, by_bias = {};
    if (norm.matrix.has_work<V>())
      norm.for_each_slope(norm.affine<V>(), gradient, [&](auto*, Pack<V> unit, Pack<V> slope) {
        EACH(i, V) by_weight[i] += slope[i] * unit[i], by_bias[i] += slope[i];
      });
    norm.matrix.add_up(sums.floats(), by_weight);
    norm.matrix.add_up(sums.floats() + norm.matrix.width, by_bias);
  }
};
EXPORT_ANY_WIDTH(ChannelAffineBackward)

struct NormaliseChannelsBackward {
  ChannelNorm norm;
  View gradient, sums, to_weight, to_bias;
  float share;  // of one row in the statistics

  template <int V>
  DEVICE void run() const {
    if (!norm.matrix.has_work<V>()) return;
    int channel = norm.matrix.channel<V>();
    Pack<V> by_weight = sums.get<V>(channel), by_bias = sums.get<V>(norm.matrix.width + channel);
    if (to_weight && blockIdx.x == 0 && threadIdx.x < norm.matrix.lanes) {
      to_weight.set(channel, by_weight, true);
      to_bias.set(channel, by_bias, true);
    }
    auto affine = norm.affine<V>();
    norm.for_each_slope(affine, gradient, [&](auto* out, Pack<V> unit, Pack<V> slope) {
      EACH(i, V)
        slope[i] = (slope[i] - share * (by_bias[i] + by_weight[i] * unit[i])) * affine.scale[i];
      store(out, slope);
    });
  }
};
EXPORT_ANY_WIDTH(NormaliseChannelsBackward)
