// The steps between the products of attention whose scores are stored. One warp takes one row.
#pragma once

#include "common.cuh"

// The rows (head, query) of one sample's scores, and what is added to them for relative positions.
struct ScoreRows {
  View table;
  Grid grid;
  int count, width;
  float scale;

  DEVICE int entry(int row, int key) const {
    int span = 2 * grid.cols - 1, offsets = (2 * grid.rows - 1) * span;
    int query = peel(row, width), first = row * (offsets + 3);
    if (query == 0 || key == 0) return first + offsets + (key == 0) + (query == key);
    auto code = [&](int cell) { return cell / grid.cols * span + cell % grid.cols; };
    return first + offsets / 2 + code(query - 1) - code(key - 1);
  }

  DEVICE float score(const View& products, int row, int key) const {
    float added = table ? table.floats()[entry(row, key)] : 0;
    return products.floats()[row * width + key] * scale + added;
  }
};

struct Softmax {
  View scores, shares, log_sums;
  ScoreRows rows;

  template <int>
  DEVICE void run() const {
    int row = thread_number() / WARP, lane = threadIdx.x % WARP, width = rows.width;
    if (row >= rows.count) return;
    auto own = [&](int key) { return rows.score(scores, row, key); };
    float peak = -INFINITY, sum = 0;
    for (int key = lane; key < width; key += WARP) peak = fmaxf(peak, own(key));
    peak = group_max(peak);
    for (int key = lane; key < width; key += WARP) sum += expf(own(key) - peak);
    float log_sum = peak + logf(group_sum(sum));
    for (int key = lane; key < width; key += WARP)
      shares.set<1>(row * width + key, {expf(own(key) - log_sum)});
    if (lane == 0) log_sums.floats()[row] = log_sum;
  }
};
EXPORT(Softmax, 1)

struct SoftmaxBackward {
  View scores, by_shares, log_sums, along, shares, by_scores, to_table;
  ScoreRows rows;

  template <int>
  DEVICE void run() const {
    int row = thread_number() / WARP;
    if (row >= rows.count) return;
    for (int key = threadIdx.x % WARP; key < rows.width; key += WARP) {
      int at = row * rows.width + key;
      float share = expf(rows.score(scores, row, key) - log_sums.floats()[row]);
      float slope = share * (by_shares.floats()[at] - along.floats()[row]);
      shares.set<1>(at, {share});
      by_scores.set<1>(at, {slope * rows.scale});
      if (to_table) atomicAdd(to_table.floats() + rows.entry(row, key), slope);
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
