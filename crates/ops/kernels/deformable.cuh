#pragma once

#include "common.cuh"

// One head of one query is taken by `lanes` threads, a power of two.
struct Sampler {
  View values, controls;
  Levels queries, levels;
  int batch, heads, points, head_width, lanes;

  struct Head {
    int row, head, lane;  // the row counts queries through the batch
    bool exists;
    float u, v, peak, inverse_sum;
    const float *offsets, *scores;
    DEVICE float share(int sample) const { return __expf(scores[sample] - peak) * inverse_sum; }
  };

  // The four cells around a sampling point. One outside the map is read as a cell inside, times
  // zero.
  struct Corners {
    int at[4];
    float inside[4], across, down;
    DEVICE float along_x(int corner) const { return corner % 2 ? across : 1 - across; }
    DEVICE float along_y(int corner) const { return corner / 2 ? down : 1 - down; }
    DEVICE float weight(int corner) const {
      return inside[corner] * along_x(corner) * along_y(corner);
    }
  };

  DEVICE int samples() const { return levels.count * points; }

  DEVICE Head head() const {
    Head own;
    int index = thread_number();
    own.lane = peel(index, lanes), own.head = peel(index, heads);
    own.exists = index < batch * queries.cells;
    own.row = own.exists ? index : 0;
    int cell = own.row % queries.cells;
    Grid grid = queries.locate(cell);
    own.u = (cell % grid.cols + 0.5f) / grid.cols, own.v = (cell / grid.cols + 0.5f) / grid.rows;
    own.offsets = controls.floats() + (3 * own.row * heads + 2 * own.head) * samples();
    own.scores = controls.floats() + ((3 * own.row + 2) * heads + own.head) * samples();
    own.peak = own.scores[0];
    for (int sample = 1; sample < samples(); sample++)
      own.peak = fmaxf(own.peak, own.scores[sample]);
    float sum = 0;
    for (int sample = 0; sample < samples(); sample++) sum += __expf(own.scores[sample] - own.peak);
    own.inverse_sum = 1 / sum;
    return own;
  }

  template <class Body>
  DEVICE void for_each_sample(const Head& own, Body body) const {
    int first_cell = own.row / queries.cells * levels.cells;
    for (int level = 0; level < levels.count; level++) {
      Grid grid = levels.grids[level];
#pragma unroll 2
      for (int sample = level * points; sample < (level + 1) * points; sample++) {
        float x = own.u * grid.cols + own.offsets[2 * sample] - 0.5f;
        float y = own.v * grid.rows + own.offsets[2 * sample + 1] - 0.5f;
        Corners corners;
        corners.across = x - floorf(x), corners.down = y - floorf(y);
        int left = fminf(fmaxf(floorf(x), -2), grid.cols),
            top = fminf(fmaxf(floorf(y), -2), grid.rows);
        EACH(corner, 4) {
          int row = top + corner / 2, col = left + corner % 2;
          bool inside = within(row, grid.rows) && within(col, grid.cols);
          corners.inside[corner] = inside;
          corners.at[corner] =
              ((first_cell + (inside ? row * grid.cols + col : 0)) * heads + own.head) * head_width;
        }
        body(sample, corners);
      }
      first_cell += grid.rows * grid.cols;
    }
  }
};

struct Deformable {
  Sampler sampler;
  View out;

  template <int V>
  DEVICE void run() const {
    Sampler::Head own = sampler.head();
    if (!own.exists) return;
    for (int channel = own.lane * V; channel < sampler.head_width; channel += sampler.lanes * V) {
      Pack<V> sum = {};
      sampler.values.typed([&](auto* values) {
        sampler.for_each_sample(own, [&](int sample, const Sampler::Corners& corners) {
          float share = own.share(sample);
          EACH(corner, 4) {
            Pack<V> value = load<V>(values + corners.at[corner] + channel);
            EACH(i, V) sum[i] += share * corners.weight(corner) * value[i];
          }
        });
      });
      out.set((own.row * sampler.heads + own.head) * sampler.head_width + channel, sum);
    }
  }
};
EXPORT_ANY_WIDTH(Deformable)

template <int V>
DEVICE void add_atomically(float* total, Pack<V> x) {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
  if constexpr (V == 4)
    atomicAdd(reinterpret_cast<float4*>(total), {x[0], x[1], x[2], x[3]});
  else
#endif
    EACH(i, V) atomicAdd(total + i, x[i]);
}

struct DeformableBackward {
  Sampler sampler;
  View gradient, to_values, to_controls;

  template <int V>
  DEVICE void run() const {
    constexpr int MAX_SAMPLES = 32;
    Sampler::Head own = sampler.head();
    int first_channel = (own.row * sampler.heads + own.head) * sampler.head_width;
    float by_share[MAX_SAMPLES], mean = 0;
    sampler.values.typed([&](auto* values) {
      sampler.for_each_sample(own, [&](int sample, const Sampler::Corners& corners) {
        float share = own.share(sample), along = 0, by_x = 0, by_y = 0;
        for (int channel = own.lane * V; channel < sampler.head_width;
             channel += sampler.lanes * V) {
          Pack<V> slope = gradient.get<V>(first_channel + channel), cells[4];
          EACH(corner, 4) cells[corner] = load<V>(values + corners.at[corner] + channel);
          EACH(corner, 4) {
            Pack<V> passed;
            float dot = 0, weight = share * corners.weight(corner);
            EACH(i, V) dot += slope[i] * cells[corner][i], passed[i] = weight * slope[i];
            if (own.exists && weight != 0)
              add_atomically(to_values.floats() + corners.at[corner] + channel, passed);
            along += corners.weight(corner) * dot;
            by_x += corners.inside[corner] * (corner % 2 ? dot : -dot) * corners.along_y(corner);
            by_y += corners.inside[corner] * (corner / 2 ? dot : -dot) * corners.along_x(corner);
          }
        }
        by_share[sample] = group_sum(along, sampler.lanes);
        mean += share * by_share[sample];
        Pack<2> by_offset = {share * group_sum(by_x, sampler.lanes),
                             share * group_sum(by_y, sampler.lanes)};
        int at = own.offsets - sampler.controls.floats() + 2 * sample;
        if (own.exists && own.lane < 2)
          to_controls.set<1>(at + own.lane, {own.lane ? by_offset[1] : by_offset[0]});
      });
    });
    for (int sample = own.lane; own.exists && sample < sampler.samples(); sample += sampler.lanes)
      to_controls.set<1>(own.scores - sampler.controls.floats() + sample,
                         {own.share(sample) * (by_share[sample] - mean)});
  }
};
EXPORT(DeformableBackward, 1)
EXPORT(DeformableBackward, 4)
