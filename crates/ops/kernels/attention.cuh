// Attention for bf16 heads of 64 channels, whose scores never leave the registers. A block keeps 64
// tokens of one head, and streams all tokens past them. blockIdx.y counts heads through the batch.
#pragma once

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800

#include "tiles.cuh"

constexpr float LOG2_E = 1.442695041f;

// The (tokens, 64) matrix of one head.
struct HeadRows {
  Bf16* first;
  int stride, tokens;

  DEVICE Operand own_tile() const {
    Operand operand;
    EACH(pair, 16) {
      int token = min(int(blockIdx.x) * TILE + row_of(2 * pair), tokens - 1);
      operand.pairs[pair] = *reinterpret_cast<unsigned*>(first + token * stride + col_of(2 * pair));
    }
    return operand;
  }

  // `factors` scale the thread's two rows.
  DEVICE void store_own_tile(Sums& sums, Pack<2> factors) const {
    EACH(pair, 16) {
      int token = blockIdx.x * TILE + row_of(2 * pair);
      Pack<2> scaled = {sums[2 * pair] * factors[pair % 2], sums[2 * pair + 1] * factors[pair % 2]};
      if (token < tokens) store(first + token * stride + col_of(2 * pair), scaled);
    }
  }

  DEVICE void fetch_tile(Tile& tile, int start) const {
    EACH(part, 4) {
      int row = part * 16 + threadIdx.x / 8, index = threadIdx.x % 8;
      fetch(tile.piece(row, index), first + min(start + row, tokens - 1) * stride + 8 * index,
            start + row < tokens);
    }
  }
};

struct Attended {
  View qkv, log_sums;
  int tokens, heads;
  float scale;

  // Part `index` of an array (batch, tokens, parts, heads, 64).
  DEVICE HeadRows rows(const View& view, int index = 0, int parts = 1) const {
    int sample = blockIdx.y, head = peel(sample, heads), stride = parts * heads * TILE;
    return {
        static_cast<Bf16*>(view.data) + sample * tokens * stride + (index * heads + head) * TILE,
        stride, tokens};
  }

  // A token's entry in an array (batch, heads, tokens).
  DEVICE float& entry(const View& view, int token) const {
    return view.floats()[blockIdx.y * tokens + min(token, tokens - 1)];
  }

  // Calls `step` with each pair of tiles of two matrices, while the next pair is on its way.
  template <class Step>
  DEVICE void stream(Tile (&tiles)[2][2], HeadRows first, HeadRows second, Step step) const {
    first.fetch_tile(tiles[0][0], 0), second.fetch_tile(tiles[0][1], 0);
    for (int start = 0, side = 0; start < tokens; start += TILE, side ^= 1) {
      finish_fetching();
      if (start + TILE < tokens)
        first.fetch_tile(tiles[side ^ 1][0], start + TILE),
            second.fetch_tile(tiles[side ^ 1][1], start + TILE);
      step(tiles[side][0], tiles[side][1], start);
    }
  }

  DEVICE void hide_missing_tokens(Sums& scores, int start) const {
    if (start + TILE <= tokens) return;
    EACH(element, 32)
      if (start + col_of(element) >= tokens) scores[element] = -INFINITY;
  }
};

struct TiledAttention {
  Attended all;
  View mixed;

  template <int>
  DEVICE void run() const {
    __shared__ Tile tiles[2][2];
    Operand queries = all.rows(all.qkv, 0, 3).own_tile();
    Sums weighted = {};
    float scale = all.scale * LOG2_E;
    Pack<2> largest = {-INFINITY, -INFINITY}, sums = {};
    all.stream(tiles, all.rows(all.qkv, 1, 3), all.rows(all.qkv, 2, 3),
               [&](Tile& keys, Tile& values, int start) {
                 Sums scores;
                 multiply<true, false>(scores, queries, keys);
                 settle(scores);
                 all.hide_missing_tokens(scores, start);
                 Pack<2> peak = {-INFINITY, -INFINITY}, shrink;
                 EACH(element, 32)
                   peak[element / 2 % 2] = fmaxf(peak[element / 2 % 2], scores[element]);
                 EACH(row, 2) {
                   peak[row] = fmaxf(largest[row], group_max(peak[row], 4) * scale);
                   shrink[row] = power_of_two(largest[row] - peak[row]);
                   largest[row] = peak[row], sums[row] *= shrink[row];
                 }
                 EACH(element, 32) {
                   int row = element / 2 % 2;
                   scores[element] = power_of_two(scores[element] * scale - peak[row]);
                   sums[row] += scores[element], weighted[element] *= shrink[row];
                 }
                 Operand shares = rounded(scores);
                 multiply<false, true>(weighted, shares, values);
                 settle(weighted);
               });
    EACH(row, 2) {
      int token = blockIdx.x * TILE + row_of(2 * row);
      sums[row] = group_sum(sums[row], 4);
      if (token < all.tokens && threadIdx.x % 4 == 0)
        all.entry(all.log_sums, token) = largest[row] / LOG2_E + logf(sums[row]);
    }
    all.rows(mixed).store_own_tile(weighted, {1 / sums[0], 1 / sums[1]});
  }
};
EXPORT_BOUNDED(TiledAttention, 1, TILE_THREADS, 4)

// Blocks with z = 0 keep keys and values, and the others queries, so no sum is shared between
// blocks.
struct TiledAttentionBackward {
  Attended all;
  View gradient, along, to_qkv;

  DEVICE void to_queries(Tile (&tiles)[2][2]) const {
    Operand queries = all.rows(all.qkv, 0, 3).own_tile(), slopes = all.rows(gradient).own_tile();
    Pack<2> log_sum, mean;
    EACH(row, 2) {
      int token = blockIdx.x * TILE + row_of(2 * row);
      log_sum[row] = all.entry(all.log_sums, token) * LOG2_E, mean[row] = all.entry(along, token);
    }
    Sums by_queries = {};
    all.stream(tiles, all.rows(all.qkv, 1, 3), all.rows(all.qkv, 2, 3),
               [&](Tile& keys, Tile& values, int start) {
                 Sums scores, by_shares;
                 multiply<true, false>(scores, queries, keys);
                 multiply<true, false>(by_shares, slopes, values);
                 settle(scores, by_shares);
                 all.hide_missing_tokens(scores, start);
                 EACH(element, 32) {
                   int row = element / 2 % 2;
                   scores[element] =
                       power_of_two(scores[element] * (all.scale * LOG2_E) - log_sum[row]) *
                       (by_shares[element] - mean[row]);
                 }
                 Operand by_scores = rounded(scores);
                 multiply<false, true>(by_queries, by_scores, keys);
                 settle(by_queries);
               });
    all.rows(to_qkv, 0, 3).store_own_tile(by_queries, {all.scale, all.scale});
  }

  // Here the scores are transposed: a row is a key, and a column a query.
  DEVICE void to_keys_and_values(Tile (&tiles)[2][2]) const {
    __shared__ Pack<2> of_queries[2][TILE];  // the log-sum and the mean slope
    auto look_up = [&](int start) {
      int token = start + threadIdx.x % TILE;
      return threadIdx.x < TILE ? all.entry(all.log_sums, token) * LOG2_E : all.entry(along, token);
    };
    auto share = [&](int start, float x) {
      of_queries[start / TILE % 2][threadIdx.x % TILE][threadIdx.x / TILE] = x;
    };
    share(0, look_up(0));

    Operand keys = all.rows(all.qkv, 1, 3).own_tile(), values = all.rows(all.qkv, 2, 3).own_tile();
    Sums by_keys = {}, by_values = {};
    all.stream(tiles, all.rows(all.qkv, 0, 3), all.rows(gradient),
               [&](Tile& queries, Tile& slopes, int start) {
                 float next = look_up(start + TILE);
                 Sums scores, by_shares;
                 multiply<true, false>(scores, keys, queries);
                 multiply<true, false>(by_shares, values, slopes);
                 settle(scores, by_shares);
                 all.hide_missing_tokens(scores, start);
                 EACH(element, 32) {
                   Pack<2> query = of_queries[start / TILE % 2][col_of(element)];
                   scores[element] =
                       power_of_two(scores[element] * (all.scale * LOG2_E) - query[0]);
                   by_shares[element] = scores[element] * (by_shares[element] - query[1]);
                 }
                 Operand shares = rounded(scores), by_scores = rounded(by_shares);
                 multiply<false, true>(by_values, shares, slopes);
                 multiply<false, true>(by_keys, by_scores, queries);
                 share(start + TILE, next);
                 settle(by_values, by_keys);
               });
    all.rows(to_qkv, 1, 3).store_own_tile(by_keys, {all.scale, all.scale});
    all.rows(to_qkv, 2, 3).store_own_tile(by_values, {1, 1});
  }

  template <int>
  DEVICE void run() const {
    __shared__ Tile tiles[2][2];
    if (blockIdx.z == 0)
      to_keys_and_values(tiles);
    else
      to_queries(tiles);
  }
};
EXPORT_BOUNDED(TiledAttentionBackward, 1, TILE_THREADS, 2)

#endif
