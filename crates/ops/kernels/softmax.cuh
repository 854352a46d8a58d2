// The steps between the products of attention whose scores are stored. One warp takes one row.
#pragma once

#include "common.cuh"

struct Softmax {
  View scores, shares, log_sums;
  int rows, width;
  float scale;

  template <int>
  DEVICE void run() const {
    int row = thread_number() / WARP, lane = threadIdx.x % WARP;
    if (row >= rows) return;
    const float* own = scores.floats() + row * width;
    float peak = -INFINITY, sum = 0;
    for (int key = lane; key < width; key += WARP) peak = fmaxf(peak, own[key] * scale);
    peak = group_max(peak);
    for (int key = lane; key < width; key += WARP) sum += expf(own[key] * scale - peak);
    float log_sum = peak + logf(group_sum(sum));
    for (int key = lane; key < width; key += WARP)
      shares.set<1>(row * width + key, {expf(own[key] * scale - log_sum)});
    if (lane == 0) log_sums.floats()[row] = log_sum;
  }
};
EXPORT(Softmax, 1)

struct SoftmaxBackward {
  View scores, by_shares, log_sums, along, shares, by_scores;
  int rows, width;
  float scale;

  template <int>
  DEVICE void run() const {
    int row = thread_number() / WARP;
    if (row >= rows) return;
    for (int at = row * width + threadIdx.x % WARP; at < (row + 1) * width; at += WARP) {
      float share = expf(scores.floats()[at] * scale - log_sums.floats()[row]);
      shares.set<1>(at, {share});
      by_scores.set<1>(at, {share * (by_shares.floats()[at] - along.floats()[row]) * scale});
    }
  }
};
EXPORT(SoftmaxBackward, 1)

// For each head of each token, the output's product with its gradient: (batch, heads, tokens).
struct AlongOutput {
  static constexpr int LANES = 8;

  View mixed, gradient, along;
  int batch, tokens, heads, width;

  template <int V>
  DEVICE void run() const {
    int row = thread_number() / LANES, lane = threadIdx.x % LANES;
    bool exists = row < batch * tokens * heads;
    float sum = 0;
    for (int channel = lane * V; exists && channel < width; channel += LANES * V) {
      Pack<V> x = mixed.get<V>(row * width + channel),
              slope = gradient.get<V>(row * width + channel);
      EACH(i, V) sum += x[i] * slope[i];
    }
    sum = group_sum(sum, LANES);
    int head = peel(row, heads), token = peel(row, tokens);
    if (exists && lane == 0) along.floats()[(row * heads + head) * tokens + token] = sum;
  }
};
EXPORT_ANY_WIDTH(AlongOutput)
