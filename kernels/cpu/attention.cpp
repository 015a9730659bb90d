// Attention, with both products and the softmax fused, and its gradient with all five. Bound by the multipliers.
// A thread packs one head's keys and values into L2, and takes whole rows of scores for a strip of queries at a time.
// The products of bf16 are in 16-bit fixed point. In the backward pass a thread has the head to itself, so every sum
// has one order.
#include "kernels/ops/attention.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/cpu/multiplier.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t forward_strip = 24, backward_strip = 96;
constexpr float log2e = std::numbers::log2e_v<float>;

// One head of one image. Buffers have `keys` and `width` columns, which are whole panels padded with zeros.
struct Head {
  op::AttentionShape s;
  DType dtype;
  const Multiplier& multiplier;
  int64_t keys, width, dim;
  int64_t qkv, y, log_sums;  // Where it starts in each. Their tokens lie 3 * dim, dim and 1 apart.
  float scale;

  Head(const op::AttentionShape& shape, DType dtype, int64_t index)
      : s(shape),
        dtype(dtype),
        multiplier(dtype == DType::bf16 ? int16_multiplier() : plain_multiplier()),
        keys(round_up(s.tokens, 16)),
        width(round_up(s.head_width, 16)),
        dim(s.heads * s.head_width),
        qkv(index / s.heads * s.tokens * 3 * dim + index % s.heads * s.head_width),
        y(index / s.heads * s.queries * dim + index % s.heads * s.head_width),
        log_sums(index * s.queries),
        scale(1 / std::sqrt(static_cast<float>(s.head_width))) {}

  // Fetches a token's `parts`, which are q, k and v or else y. The hardware would not, as they lie so far apart.
  template <class T>
  HWY_INLINE void prefetch(const T* first_token, int64_t token, int64_t parts) const {
    for (int64_t part = token * parts; part < (token + 1) * parts; ++part) {
      for (int64_t c = 0; c < s.head_width; c += 64 / sizeof(T)) __builtin_prefetch(first_token + part * dim + c, 0, 2);
    }
  }

  // The keys or the values, as the B of a product whose sums run over the tokens, or if transposed over the channels.
  void pack(const void* from, Word* to) const { multiplier.pack_b({from, dtype, 3 * dim}, s.tokens, s.head_width, to); }
  void pack_transposed(const void* from, Word* to) const {
    multiplier.pack_b({from, dtype, 3 * dim, true}, s.head_width, s.tokens, to);
  }
  Word* take_packed(Scratch& scratch) const {
    return scratch.take<Word>(std::max(multiplier.b_words(s.tokens, width), multiplier.b_words(width, keys)));
  }
  Word* take_room_for_a(int64_t strip, Scratch& scratch) const {
    return scratch.take<Word>(
        std::max(multiplier.a_words(strip, std::max(keys, width)), multiplier.a_words(keys, strip)));
  }

  // to[row] = from[row] * factor_of(row), between an operand and a buffer.
  template <class From, class To, class Factor>
  void copy(const From* from, int64_t from_stride, To* to, int64_t to_stride, int64_t rows,
            const Factor& factor_of) const {
    for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
      const Vec factor = splat(factor_of(row));
      for_each_vector(0, s.head_width, [=](int64_t c, auto n) { store(load(from + c, n) * factor, to + c, n); });
    }
  }

  // [rows, width] by what `pack_transposed` made -> [rows, keys]
  void over_channels(const float* a, int64_t rows, const Word* b, float* c, Word* room) const {
    const PackedRows packed = multiplier.pack_a({a, DType::f32, width}, rows, s.head_width, room);
    multiplier.multiply({rows, s.tokens, s.head_width, packed, b, c, keys});
  }
  // [rows, keys] by what `pack` made -> [rows, width]
  void over_keys(const float* a, int64_t rows, const Word* b, float* c, Word* room) const {
    const PackedRows packed = multiplier.pack_a({a, DType::f32, keys}, rows, s.tokens, room);
    multiplier.multiply({rows, s.head_width, s.tokens, packed, b, c, width});
  }
  // The transpose of [rows, keys] by [rows, width] -> [tokens, width], added to what earlier strips gave.
  void over_queries(const float* a, int64_t rows, const float* b, float* c, bool add, Word* room,
                    Word* room_for_b) const {
    multiplier.pack_b({b, DType::f32, width}, rows, s.head_width, room_for_b);
    const Factor transposed{.data = a, .dtype = DType::f32, .stride = keys, .transposed = true, .cached = true};
    const PackedRows packed = multiplier.pack_a(transposed, s.tokens, rows, room);
    multiplier.multiply({s.tokens, s.head_width, rows, packed, room_for_b, c, width, add});
  }
};

auto always(float factor) {
  return [factor](int64_t /*row*/) { return factor; };
}

struct ForwardBuffers {
  Word *k, *v, *a;
  float *q, *scores;

  ForwardBuffers(const Head& head, Scratch& scratch)
      : k(head.take_packed(scratch)),
        v(head.take_packed(scratch)),
        a(head.take_room_for_a(forward_strip, scratch)),
        q(scratch.take<float>(forward_strip * head.width)),
        scores(scratch.take<float>(forward_strip * head.keys)) {}
};

struct BackwardBuffers {
  Word *k_transposed, *v_transposed, *k, *a, *b;
  float *dk, *dv, *q, *dy, *p, *ds;

  BackwardBuffers(const Head& head, Scratch& scratch)
      : a(head.take_room_for_a(backward_strip, scratch)),
        b(scratch.take<Word>(head.multiplier.b_words(backward_strip, head.width))) {
    for (Word** packed : {&k_transposed, &v_transposed, &k}) *packed = head.take_packed(scratch);
    for (float** all : {&dk, &dv}) *all = scratch.take<float>(head.keys * head.width);
    for (float** strip : {&q, &dy}) *strip = scratch.take<float>(backward_strip * head.width);
    for (float** scores : {&p, &ds}) *scores = scratch.take<float>(backward_strip * head.keys);
  }
};

template <class Buffers>
size_t bytes_per_thread(const Head& head) {
  Scratch scratch(nullptr);
  const Buffers counted(head, scratch);
  return scratch.bytes();
}

template <class Buffers>
Buffers own_buffers(const Head& head, void* memory) {
  Scratch scratch(static_cast<std::byte*>(memory) + thread_index() * bytes_per_thread<Buffers>(head));
  return Buffers(head, scratch);
}

// 2^(score - top), or 0 where that no longer counts. Its products would be subnormal, and those are very slow on
// Intel's CPUs.
template <size_t N>
HWY_INLINE Several<N> shares_of(const float* scores, Vec top) {
  const Several<N> x = several<N>([&](int64_t i) { return load(scores + i * lanes) - top; }), powers = moderate_exp2(x);
  return several<N>([&](size_t i) { return hn::IfThenZeroElse(x[i] < splat(-50), powers[i]); });
}

struct RowSum {
  float largest, sum;
};

// Scores are in powers of 2. They become 2^(score - largest).
HWY_INLINE RowSum exponentiate(float* scores, int64_t tokens, int64_t keys) {
  std::fill(scores + tokens, scores + keys, -infinity);
  Vec largest = load(scores), other = largest, sum = zeros();
  for (int64_t j = lanes; j < keys; j += lanes) largest = std::exchange(other, hn::Max(largest, load(scores + j)));
  largest = hn::MaxOfLanes(floats, hn::Max(largest, other));
  for_several_vectors(round_up(tokens, lanes), [&](int64_t j, auto vectors, auto /*n*/) TACIT_INLINE {
    const auto p = shares_of<vectors>(scores + j, largest);
    TACIT_UNROLL for (size_t i = 0; i < decltype(vectors)::value; ++i) {
      store(p[i], scores + j + i * lanes);
      sum = sum + p[i];
    }
  });
  return {hn::GetLane(largest), sum_of_lanes(sum)};
}

template <class T>
void attend(const op::Attention& op, const Head& head, const Head& next, int64_t begin, int64_t end,
            const ForwardBuffers& own) {
  const int64_t dim = head.dim;
  const T* q = op.qkv.as<T>() + head.qkv;
  head.pack_transposed(q + dim, own.k);
  head.pack(q + 2 * dim, own.v);
  for (int64_t first = begin; first < end; first += forward_strip) {
    const int64_t rows = std::min(forward_strip, end - first);
    head.copy(q + first * 3 * dim, 3 * dim, own.q, head.width, rows, always(head.scale * log2e));
    head.over_channels(own.q, rows, own.k, own.scores, own.a);
    RowSum sums[forward_strip];
    for (int64_t i = 0; i < rows; ++i) {
      head.prefetch(op.qkv.as<T>() + next.qkv, first + i, 3);
      head.prefetch(op.y.as<T>() + head.y, first + i, 1);
      sums[i] = exponentiate(own.scores + i * head.keys, head.s.tokens, head.keys);
    }
    head.over_keys(own.scores, rows, own.v, own.q, own.a);
    head.copy(own.q, head.width, op.y.as<T>() + head.y + first * dim, dim, rows,
              [&](int64_t i) { return 1 / sums[i].sum; });
    for (int64_t i = 0; op.log_sums && i < rows; ++i) {
      op.log_sums.as<float>()[head.log_sums + first + i] = sums[i].largest / log2e + std::log(sums[i].sum);
    }
  }
}

template <class T>
void differentiate_head(const op::AttentionGrad& op, const Head& head, const Head& next, const BackwardBuffers& own) {
  const op::AttentionShape& s = head.s;
  const int64_t dim = head.dim, width = head.width;
  const T *q = op.qkv.as<T>() + head.qkv, *y = op.y.as<T>() + head.y, *dy = op.dy.as<T>() + head.y;
  T* dq = op.dqkv.as<T>() + head.qkv;
  head.pack_transposed(q + dim, own.k_transposed);
  head.pack(q + dim, own.k);
  head.pack_transposed(q + 2 * dim, own.v_transposed);
  for (int64_t first = 0; first < s.queries; first += backward_strip) {
    const int64_t rows = std::min(backward_strip, s.queries - first);
    head.copy(q + first * 3 * dim, 3 * dim, own.q, width, rows, always(head.scale * log2e));
    head.copy(dy + first * dim, dim, own.dy, width, rows, always(1));
    head.over_channels(own.q, rows, own.k_transposed, own.p, own.a);
    head.over_channels(own.dy, rows, own.v_transposed, own.ds, own.a);
    for (int64_t i = 0; i < rows; ++i) {
      head.prefetch(op.qkv.as<T>() + next.qkv, first + i, 3);
      for (const In& each : {op.y, op.dy}) head.prefetch(each.as<T>() + next.y, first + i, 1);
      Vec products = zeros();
      for_each_vector(0, s.head_width, [&](int64_t c, auto n) {
        products = hn::MulAdd(load(own.dy + i * width + c, n), load(y + (first + i) * dim + c, n), products);
      });
      const Vec delta = hn::SumOfLanes(floats, products);
      const Vec log_sum = splat(op.log_sums.as<float>()[head.log_sums + first + i] * log2e);
      float *p = own.p + i * head.keys, *ds = own.ds + i * head.keys;
      // No product reads the padding.
      for_several_vectors(round_up(s.tokens, lanes), [=](int64_t j, auto vectors, auto /*n*/) TACIT_INLINE {
        TACIT_UNROLL for (const Vec& probability : shares_of<vectors>(p + j, log_sum)) {
          store(probability, p + j);
          store(probability * (load(ds + j) - delta), ds + j);
          j += lanes;
        }
      });
    }
    head.over_queries(own.p, rows, own.dy, own.dv, first > 0, own.a, own.b);
    head.over_queries(own.ds, rows, own.q, own.dk, first > 0, own.a, own.b);
    head.over_keys(own.ds, rows, own.k, own.q, own.a);
    head.copy(own.q, width, dq + first * 3 * dim, 3 * dim, rows, always(head.scale));
  }
  for (int64_t row = s.queries; row < s.tokens; ++row) std::fill_n(dq + row * 3 * dim, s.head_width, T{0});
  head.copy(own.dk, width, dq + dim, 3 * dim, s.tokens, always(1 / log2e));  // The queries had scale * log2e.
  head.copy(own.dv, width, dq + 2 * dim, 3 * dim, s.tokens, always(1));
}

// Calls work(head, the next head, part). A thread takes a few heads in a row, so that it knows what to fetch.
template <class Work>
void for_each_head(const op::AttentionShape& s, DType dtype, int64_t parts, const Work& work) {
  const int64_t items = s.images * s.heads * parts;
  parallel_runs(items, std::clamp<int64_t>(items / thread_count() / 8, 1, 6), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      work(Head(s, dtype, item / parts), Head(s, dtype, std::min(item + 1, end - 1) / parts), item % parts);
    }
  });
}

// Threads share a head's queries only where there are too few heads to go round.
void attention(const op::Attention& op, void* scratch) {
  const op::AttentionShape& s = op.shape;
  const int64_t rows = round_up(ceil_div(s.queries, ceil_div(thread_count(), s.images * s.heads)), forward_strip);
  with_float_type(op.qkv.dtype, [&]<class T>(T) {
    for_each_head(s, op.qkv.dtype, ceil_div(s.queries, rows), [&](const Head& head, const Head& next, int64_t part) {
      attend<T>(op, head, next, part * rows, std::min(s.queries, (part + 1) * rows),
                own_buffers<ForwardBuffers>(head, scratch));
    });
  });
}

void attention_grad(const op::AttentionGrad& op, void* scratch) {
  with_float_type(op.qkv.dtype, [&]<class T>(T) {
    for_each_head(op.shape, op.qkv.dtype, 1, [&](const Head& head, const Head& next, int64_t /*part*/) {
      differentiate_head<T>(op, head, next, own_buffers<BackwardBuffers>(head, scratch));
    });
  });
}

size_t buffer_bytes(const op::AttentionShape& s, DType dtype, bool backward) {
  const Head head(s, dtype, 0);
  if (!backward) return thread_count() * bytes_per_thread<ForwardBuffers>(head);
  return std::min<int64_t>(thread_count(), s.images * s.heads) * bytes_per_thread<BackwardBuffers>(head);
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(Attention, attention)
TACIT_DISPATCH(AttentionGrad, attention_grad)
HWY_EXPORT(buffer_bytes);

size_t scratch_bytes(const op::Attention& op) {
  return HWY_DYNAMIC_DISPATCH(buffer_bytes)(op.shape, op.qkv.dtype, false);
}
size_t scratch_bytes(const op::AttentionGrad& op) {
  return HWY_DYNAMIC_DISPATCH(buffer_bytes)(op.shape, op.qkv.dtype, true);
}

}  // namespace tacit::cpu
#endif
