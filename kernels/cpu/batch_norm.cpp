// Batch norm's four passes. Each is bound by memory, and reads its tensors once, front to back.
//
// Narrow rows are folded into lines of about 256 elements, with per-channel tables repeated to match, so 16 channels
// run as fast as 256. Sums are taken over items of a fixed size and then added in order: they do not depend on the
// number of threads.
#include <cmath>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/threads.h"
#include "kernels/ops/batch_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// How a tensor is cut into lines and items, and the scratch that goes with that.
struct Layout : op::Segments {
  static constexpr int tables_per_segment = 4;

  int64_t fold;       // Rows in a line. Only rows that fill whole bytes of the mask can be folded.
  int64_t line;       // Floats in a table: a line, in whole vectors.
  int64_t item_rows;  // Rows in an item.
  int64_t items;      // In a segment.
  float* tables;      // [count, tables_per_segment, line]
  float* sums;        // [count, items, 2, line]
  size_t bytes;

  Layout(const op::Segments& segments, void* memory)
      : op::Segments(segments),
        fold(channels % 8 == 0 ? ceil_div(256, channels) : 1),
        line(round_up(fold * channels, 16)),
        item_rows(fold * 256),
        items(ceil_div(rows, item_rows)) {
    Scratch scratch(memory);
    tables = scratch.take<float>(count * tables_per_segment * line);
    sums = scratch.take<float>(count * items * 2 * line);
    bytes = scratch.bytes();
  }

  float* table(int64_t segment, int64_t which) const { return tables + (segment * tables_per_segment + which) * line; }

  // Sets a channel's entry in each of a segment's first tables.
  void set(int64_t segment, int64_t channel, std::initializer_list<double> values) const {
    float* entry = table(segment, 0) + channel;
    for (const double value : values) {
      for (int64_t row = 0; row < fold; ++row) entry[row * channels] = static_cast<float>(value);
      entry += line;
    }
  }

  // The first table entry of the group that holds a local segment.
  int64_t group_start(int64_t segment) const { return (first + segment) / per_group * per_group; }

  // Calls visit(element, column of the line, bit of the mask, count) for each vector of an item.
  template <class Visit>
  HWY_INLINE void walk(int64_t item, const Visit& visit) const {
    const int64_t segment_start = item / items * rows, step = fold, width = channels, bits = round_up(channels, 8);
    const int64_t begin = segment_start + item % items * item_rows;
    const int64_t end = std::min(begin + item_rows, segment_start + rows);
    for (int64_t row = begin; row < end; row += step) {
      for_each_vector(0, std::min(step, end - row) * width,
                      [&](int64_t column, auto n) { visit(row * width + column, column, row * bits + column, n); });
    }
  }

  // Calls add(item, its two lines of sums), and leaves each segment's totals in its first item's lines.
  // The last item goes first: the op before us has just left it in the cache, and the one after us starts at the front.
  template <class Add>
  void accumulate(const Add& add) const {
    parallel_for(count * items, [&](int64_t turn) {
      const int64_t item = count * items - 1 - turn;
      std::fill_n(sums + item * 2 * line, 2 * line, 0.F);
      add(item, sums + item * 2 * line);
    });
    for (int64_t segment = 0; segment < count; ++segment) {
      float* first_item = sums + segment * items * 2 * line;
      for (int64_t i = 0; i < 2 * line; i += lanes) {
        Vec sum = zeros();
        for (int64_t item = 0; item < items; ++item) sum = sum + load(first_item + item * 2 * line + i);
        store(sum, first_item + i);
      }
    }
  }

  double total(int64_t segment, int64_t which, int64_t channel) const {
    double sum = 0;
    for (int64_t row = 0; row < fold; ++row)
      sum += sums[(segment * items * 2 + which) * line + row * channels + channel];
    return sum;
  }
};

// `bit` is a multiple of 8 or, with four lanes, of 4. Then the low half of a byte must be written first.
HWY_INLINE void store_bits(Mask set, uint8_t* mask, int64_t bit, int64_t n) {
  uint8_t bytes[8];
  hn::StoreMaskBits(floats, set, bytes);
  if (lanes < 8 && bit % 8 != 0) bytes[0] = static_cast<uint8_t>(bytes[0] << 4 | (mask[bit >> 3] & 15));
  std::memcpy(mask + (bit >> 3), bytes, ceil_div(n, 8));
}

HWY_INLINE Mask load_bits(const uint8_t* mask, int64_t bit, int64_t n) {
  uint8_t bytes[8] = {};
  std::memcpy(bytes, mask + (bit >> 3), ceil_div(n, 8));
  if (lanes < 8) bytes[0] >>= bit % 8;
  return hn::LoadMaskBits(floats, bytes);
}

// Sums deviations from a rough mean and their squares in one pass, which stays accurate when the mean is large.
template <class T>
void moments_of(const op::BatchNormMoments& op, const Layout& layout) {
  const T* x = op.x.as<T>();
  const int64_t channels = layout.channels, line = layout.line, samples = std::min<int64_t>(layout.rows, 16);
  for (int64_t segment = 0; segment < layout.count; ++segment) {
    for_each_vector(0, channels, [&](int64_t c, auto n) {
      Vec sum = zeros();
      for (int64_t i = 0; i < samples; ++i) {
        sum = sum + load(x + (segment * layout.rows + i * layout.rows / samples) * channels + c, n);
      }
      for (int64_t row = 0; row < layout.fold; ++row) {
        store(sum / splat(samples), layout.table(segment, 0) + row * channels + c, n);
      }
    });
  }
  layout.accumulate([&](int64_t item, float* sums) {
    const float* rough = layout.table(item / layout.items, 0);
    layout.walk(item, [=](int64_t i, int64_t c, int64_t /*bit*/, auto n) {
      const Vec deviation = load(x + i, n) - load(rough + c, n);
      store(load(sums + c) + deviation, sums + c);
      store(hn::MulAdd(deviation, deviation, load(sums + line + c)), sums + line + c);
    });
  });
  for (int64_t segment = 0; segment < layout.count; ++segment) {
    float* moments = op.moments.as<float>() + segment * 2 * channels;
    for (int64_t c = 0; c < channels; ++c) {
      const double offset = layout.total(segment, 0, c) / layout.rows;
      moments[c] = layout.table(segment, 0)[c] + offset;
      moments[channels + c] = std::max(layout.total(segment, 1, c) / layout.rows - offset * offset, 0.0);
    }
  }
}

// Pools each group's moments into the tables mean, scale and beta, and updates the saved and running values.
void prepare(const op::BatchNorm& op, const Layout& layout) {
  const int64_t channels = layout.channels;
  const double n = op.moment_rows * layout.per_group, unbias = n / std::max(n - 1, 1.0), share = 1.0 / layout.per_group;
  for (int64_t c = 0; c < channels; ++c) {
    double means = 0, variances = 0;
    for (int64_t segment = 0; segment < layout.count; ++segment) {
      const float* group = op.moments.as<float>() + layout.group_start(segment) * 2 * channels + c;
      double mean = 0, variance = 0;
      for (int64_t s = 0; s < layout.per_group; ++s) mean += share * group[s * 2 * channels];
      for (int64_t s = 0; s < layout.per_group; ++s) {
        const double offset = group[s * 2 * channels] - mean;
        variance += share * (group[(s * 2 + 1) * channels] + offset * offset);
      }
      const double scale = 1 / std::sqrt(variance + op.epsilon);
      layout.set(segment, c, {mean, scale * op.gamma.as<float>()[c], op.beta.as<float>()[c]});
      if (op.saved) {
        op.saved.as<float>()[segment * 2 * channels + c] = mean;
        op.saved.as<float>()[(segment * 2 + 1) * channels + c] = scale;
      }
      means += mean;
      variances += variance;
    }
    if (!op.running_mean) continue;
    float &mean = op.running_mean.as<float>()[c], &variance = op.running_var.as<float>()[c];
    mean += op.momentum * (means / layout.count - mean);
    variance += op.momentum * (unbias * variances / layout.count - variance);
  }
}

// Fuses scale, shift, residual, ReLU and the mask.
template <class T>
void normalize_item(const op::BatchNorm& op, const Layout& layout, int64_t item) {
  const T *x = op.x.as<T>(), *residual = op.residual ? op.residual.as<T>() : nullptr;
  T* y = op.y.as<T>();
  uint8_t* mask = op.mask ? op.mask.as<uint8_t>() : nullptr;
  const float *mean = layout.table(item / layout.items, 0), *scale = mean + layout.line, *beta = scale + layout.line;
  const Vec floor = splat(op.relu ? 0 : -INFINITY);
  layout.walk(item, [=](int64_t i, int64_t c, int64_t bit, auto n) {
    Vec value = hn::MulAdd(load(x + i, n) - load(mean + c, n), load(scale + c, n), load(beta + c, n));
    if (residual) value = value + load(residual + i, n);
    store(hn::IfThenZeroElse(value < floor, value), y + i, n);
    if (mask) store_bits(value > zeros(), mask, bit, n);
  });
}

// Fuses the sum of two gradients, the mask and both sums.
template <class T>
void grad_sums_item(const op::BatchNormGradSums& op, const Layout& layout, int64_t item, float* sums) {
  const T *x = op.x.as<T>(), *dy = op.dy.as<T>(), *dy2 = op.dy2 ? op.dy2.as<T>() : nullptr;
  T* masked = op.g ? op.g.as<T>() : nullptr;
  const uint8_t* mask = op.mask ? op.mask.as<uint8_t>() : nullptr;
  const float* mean = layout.table(item / layout.items, 0);
  float* products = sums + layout.line;
  layout.walk(item, [=](int64_t i, int64_t c, int64_t bit, auto n) {
    Vec g = load(dy + i, n);
    if (dy2) g = g + load(dy2 + i, n);
    if (mask) g = hn::IfThenElseZero(load_bits(mask, bit, n), g);
    if (masked) store(g, masked + i, n);
    store(load(sums + c) + g, sums + c);
    store(hn::MulAdd(g, load(x + i, n) - load(mean + c, n), load(products + c)), products + c);
  });
}

// Fills the tables of dx = gain * g + slope * (x - mean) + offset, and writes the parameters' gradients.
void prepare(const op::BatchNormGrad& op, const Layout& layout) {
  const int64_t channels = layout.channels;
  const double share = 1.0 / (layout.rows * layout.per_group);
  for (int64_t c = 0; c < channels; ++c) {
    const auto sum = [&](int64_t which, int64_t begin, int64_t count) {
      double total = 0;
      for (int64_t s = begin; s < begin + count; ++s) total += op.sums.as<float>()[(s * 2 + which) * channels + c];
      return total;
    };
    for (int64_t segment = 0; segment < layout.count; ++segment) {
      const float* saved = op.saved.as<float>() + segment * 2 * channels + c;
      const double scale = saved[channels], gain = scale * op.gamma.as<float>()[c];
      const auto mean = [&](int64_t which) {
        return op.frozen ? 0 : share * sum(which, layout.group_start(segment), layout.per_group);
      };
      layout.set(segment, c, {saved[0], gain, -gain * scale * mean(1), -gain * mean(0)});
    }
    op.dbeta.as<float>()[c] = sum(0, layout.first, layout.count);
    op.dgamma.as<float>()[c] = sum(1, layout.first, layout.count);
  }
}

template <class T>
void grad_item(const op::BatchNormGrad& op, const Layout& layout, int64_t item) {
  const T *x = op.x.as<T>(), *dy = op.dy.as<T>();
  T* dx = op.dx.as<T>();
  const uint8_t* mask = op.mask ? op.mask.as<uint8_t>() : nullptr;
  const float *mean = layout.table(item / layout.items, 0), *gain = mean + layout.line;
  const float *slope = gain + layout.line, *offset = slope + layout.line;
  layout.walk(item, [=](int64_t i, int64_t c, int64_t bit, auto n) {
    Vec g = load(dy + i, n);
    if (mask) g = hn::IfThenElseZero(load_bits(mask, bit, n), g);
    const Vec rest = hn::MulAdd(load(x + i, n) - load(mean + c, n), load(slope + c, n), load(offset + c, n));
    store(hn::MulAdd(g, load(gain + c, n), rest), dx + i, n);
  });
}

void moments(const op::BatchNormMoments& op, void* scratch) {
  with_float_type(op.x.dtype, [&]<class T>(T) { moments_of<T>(op, Layout(op.segments, scratch)); });
}

void normalize(const op::BatchNorm& op, void* scratch) {
  const Layout layout(op.segments, scratch);
  prepare(op, layout);
  with_float_type(op.x.dtype, [&]<class T>(T) {
    parallel_for(layout.count * layout.items, [&](int64_t item) { normalize_item<T>(op, layout, item); });
  });
}

void grad_sums(const op::BatchNormGradSums& op, void* scratch) {
  const Layout layout(op.segments, scratch);
  const int64_t channels = layout.channels;
  for (int64_t segment = 0; segment < layout.count; ++segment) {
    const float* mean = op.saved.as<float>() + segment * 2 * channels;
    for (int64_t row = 0; row < layout.fold; ++row)
      std::copy_n(mean, channels, layout.table(segment, 0) + row * channels);
  }
  with_float_type(op.x.dtype, [&]<class T>(T) {
    layout.accumulate([&](int64_t item, float* sums) { grad_sums_item<T>(op, layout, item, sums); });
  });
  for (int64_t segment = 0; segment < layout.count; ++segment) {
    const float* scale = op.saved.as<float>() + (segment * 2 + 1) * channels;
    float* sums = op.sums.as<float>() + segment * 2 * channels;
    for (int64_t c = 0; c < channels; ++c) {
      sums[c] = layout.total(segment, 0, c);
      sums[channels + c] = layout.total(segment, 1, c) * scale[c];
    }
  }
}

void grad(const op::BatchNormGrad& op, void* scratch) {
  const Layout layout(op.segments, scratch);
  prepare(op, layout);
  with_float_type(op.x.dtype, [&]<class T>(T) {
    parallel_for(layout.count * layout.items, [&](int64_t item) { grad_item<T>(op, layout, item); });
  });
}

size_t layout_bytes(const op::Segments& segments) { return Layout(segments, nullptr).bytes; }

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(BatchNormMoments, moments)
TACIT_DISPATCH(BatchNorm, normalize)
TACIT_DISPATCH(BatchNormGradSums, grad_sums)
TACIT_DISPATCH(BatchNormGrad, grad)
HWY_EXPORT(layout_bytes);

size_t scratch_bytes(const op::BatchNormMoments& op) { return HWY_DYNAMIC_DISPATCH(layout_bytes)(op.segments); }
size_t scratch_bytes(const op::BatchNorm& op) { return HWY_DYNAMIC_DISPATCH(layout_bytes)(op.segments); }
size_t scratch_bytes(const op::BatchNormGradSums& op) { return HWY_DYNAMIC_DISPATCH(layout_bytes)(op.segments); }
size_t scratch_bytes(const op::BatchNormGrad& op) { return HWY_DYNAMIC_DISPATCH(layout_bytes)(op.segments); }

}  // namespace tacit::cpu
#endif
