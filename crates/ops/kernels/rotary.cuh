#pragma once

#include "common.cuh"

// Each thread turns V pairs of one query or key.
struct Rotate {
  View qkv, turns;
  int batch, tokens, cells, heads, pairs;
  float sign;

  template <int V>
  DEVICE void run() const {
    int sample = thread_number(), pair = peel(sample, pairs / V) * V;
    int head = peel(sample, 2 * heads), cell = peel(sample, cells);
    if (sample >= batch) return;
    int token = (sample + 1) * tokens - cells + cell;
    int at = (3 * heads * token + head) * 2 * pairs + pair, turn = 2 * pairs * cell + pair;
    Pack<V> cosine = load<V>(turns.floats() + turn), sine = load<V>(turns.floats() + turn + pairs);
    Pack<V> x = qkv.get<V>(at), y = qkv.get<V>(at + pairs), first, second;
    EACH(i, V) {
      first[i] = x[i] * cosine[i] - y[i] * sine[i] * sign;
      second[i] = y[i] * cosine[i] + x[i] * sine[i] * sign;
    }
    qkv.set(at, first), qkv.set(at + pairs, second);
  }
};
EXPORT_ANY_WIDTH(Rotate)
