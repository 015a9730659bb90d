// Fuses the logits, an online softmax, the loss, the accuracy and the gradient. Bound by the multipliers.
//
// Everything is transposed, with one query in each lane, so the softmax needs no sums across lanes and the queue is
// read as it lies. A thread takes a part of the queue, a block of keys at a time. For each panel of queries it forms
// the block's logits in the first-level cache, turns them into weights there, and adds the weighted keys to the
// gradient. The parts are merged at the end. A bf16 queue is multiplied as it is where the CPU can do that, and
// otherwise in 16-bit fixed point.
#include <numbers>

#include "kernels/cpu/multiplier.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/threads.h"
#include "kernels/ops/contrastive.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/info_nce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/pack-inl.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t block_keys = 192;

class Contrast {
 public:
  Contrast(const op::InfoNce& op, void* memory)
      : op_(op),
        pairs_(op.queue.dtype == DType::bf16 && op.width % 2 == 0 && native_bf16()),
        multiplier_(multiplier_for(pairs_ ? DType::f32 : op.queue.dtype)),
        queries_(round_up(op.rows, 16)),
        panel_(std::max<int64_t>(16, panel_width(queries_))),
        depth_(pairs_ ? op.width / 2 : op.width),
        blocks_(ceil_div(op.keys, block_keys)),
        parts_(std::clamp<int64_t>(blocks_ / 16, std::min<int64_t>(blocks_, thread_count()), 4 * thread_count())),
        state_size_((op.width + 2) * panel_),
        scratch_(memory),
        q_(scratch_.take<float>(op.width * queries_)),
        k_(scratch_.take<float>(op.width * queries_)),
        own_(scratch_.take<float>(queries_)),
        q_words_(scratch_.take<Word>(multiplier_.b_words(op.width, queries_))),
        states_(scratch_.take<float>(parts_ * queries_ / panel_ * state_size_)),
        buffer_bytes_(buffers_in(nullptr).bytes),
        buffers_(scratch_.take<std::byte>(thread_count() * buffer_bytes_)) {}

  size_t bytes() const { return scratch_.bytes(); }

  void run() const {
    parallel_for(queries_ / panel_, [&](int64_t panel) { pack_queries(panel * panel_); });
    parallel_for(parts_, [&](int64_t part) { scan(part); });
    parallel_for(ceil_div(op_.rows, lanes), [&](int64_t vector) { finish(vector * lanes); });
  }

 private:
  // A softmax so far, for one panel of queries.
  struct State {
    float* top;       // [panel]: the greatest product with a key
    float* total;     // [panel]: the sum of the weights exp((product - top) / temperature)
    float* weighted;  // [width, panel]: the sum of the keys times their weights
  };

  State state_of(int64_t part, int64_t query) const {
    float* start = states_ + (part * queries_ + query) / panel_ * state_size_ + query % panel_;
    return {start, start + panel_, start + 2 * panel_};
  }

  // One thread's memory.
  struct Buffers {
    float* products;                    // [block_keys, panel]
    Word *keys, *transposed, *weights;  // Packed.
    int64_t bytes;
  };

  Buffers buffers_in(std::byte* memory) const {
    Scratch scratch(memory);
    return {scratch.take<float>(block_keys * panel_), scratch.take<Word>(multiplier_.a_words(block_keys, op_.width)),
            scratch.take<Word>(multiplier_.a_words(op_.width, block_keys)),
            scratch.take<Word>(multiplier_.b_words(block_keys, panel_)), static_cast<int64_t>(scratch.bytes())};
  }

  int64_t transposed_at(int64_t query) const { return query / panel_ * panel_ * op_.width + query % panel_; }
  Word* packed_queries(int64_t query) const { return q_words_ + multiplier_.b_words(op_.width, query); }

  // In the way that the rivals are multiplied, so that an equal key ties exactly.
  void multiply_own_keys(int64_t query, int64_t rows) const {
    const Buffers own = buffers_in(buffers_ + thread_index() * buffer_bytes_);
    const int64_t width = op_.width;
    const PackedRows keys =
        multiplier_.pack_a({op_.k.as<float>() + query * width, DType::f32, width}, rows, width, own.keys);
    multiplier_.multiply({rows, panel_, width, keys, packed_queries(query), own.products, panel_});
    for (int64_t i = 0; i < rows; ++i) own_[query + i] = own.products[i * panel_ + i];
  }

  void pack_queries(int64_t query) const {
    const int64_t width = op_.width, rows = std::clamp<int64_t>(op_.rows - query, 0, panel_);
    float *q = q_ + query * width, *k = k_ + query * width;
    std::fill_n(q, width * panel_, 0.F);
    transpose(op_.q.as<float>() + query * width, width, rows, width, q, panel_);
    transpose(op_.k.as<float>() + query * width, width, rows, width, k, panel_);
    multiplier_.pack_b({q, DType::f32, panel_}, width, panel_, packed_queries(query));
    if (rows > 0) multiply_own_keys(query, rows);
    for (int64_t d = 0; pairs_ && d < depth_; ++d, q += 2 * panel_) {
      for (int64_t i = 0; i < panel_; i += lanes) {
        store(pair_up(load(q + i), load(q + panel_ + i)), packed_queries(query) + d * panel_ + i);
      }
    }
  }

  // Turns products [keys, panel] into weights, in place, and brings the state to their scale.
  template <bool Pairs>
  HWY_FLATTEN void weigh(float* products, int64_t keys, const State& state) const {
    const Vec sharpness = splat(std::numbers::log2e / op_.temperature);
    const int64_t panel = panel_, width = op_.width;
    std::fill(products + keys * panel, products + round_up(keys, 4) * panel, -infinity);  // Their weights are zero.
    for (int64_t i = 0; i < panel; i += lanes) {
      const Vec old_top = load(state.top + i);
      Vec total = load(state.total + i);
      const auto four_from = [&](int64_t key) {
        return several<4>([&](int64_t j) { return load(products + (key + j) * panel + i); });
      };
      Several<4> tops = several<4>([&](size_t /*j*/) { return old_top; });
      for (int64_t key = 0; key < keys; key += 4) {
        tops = several<4>([&, more = four_from(key)](size_t j) { return hn::Max(tops[j], more[j]); });
      }
      const Vec top = hn::Max(hn::Max(tops[0], tops[1]), hn::Max(tops[2], tops[3]));
      if (!hn::AllTrue(floats, top == old_top)) {
        const Vec fade = falling_exp2((old_top - top) * sharpness);
        store(top, state.top + i);
        total = total * fade;
        float* weighted = state.weighted + i;
        for (int64_t d = 0; d < width; ++d) store(load(weighted + d * panel) * fade, weighted + d * panel);
      }
      Vec sum = zeros();
      for (int64_t key = 0; key < keys; key += 4) {
        const Several<4> weights =
            falling_exp2(several<4>([&, logits = four_from(key)](size_t j) { return (logits[j] - top) * sharpness; }));
        sum = sum + ((weights[0] + weights[1]) + (weights[2] + weights[3]));
        TACIT_UNROLL for (int64_t j = 0; j < 4; ++j) {
          if (!Pairs) store(weights[j], products + (key + j) * panel + i);
          if (Pairs && j < 2) store(pair_up(weights[2 * j], weights[2 * j + 1]), products + (key / 2 + j) * panel + i);
        }
      }
      store(total + sum, state.total + i);
    }
  }

  void scan(int64_t part) const {
    for (int64_t query = 0; query < queries_; query += panel_) {
      const State state = state_of(part, query);
      std::fill_n(state.top, panel_, -infinity);
      std::fill_n(state.total, state_size_ - panel_, 0.F);
    }
    const Buffers own = buffers_in(buffers_ + thread_index() * buffer_bytes_);
    const auto key_bytes = static_cast<int64_t>(op_.width * size_of(op_.queue.dtype));
    for (int64_t block = blocks_ * part / parts_; block < blocks_ * (part + 1) / parts_; ++block) {
      const int64_t key = block * block_keys, keys = std::min(block_keys, op_.keys - key);
      const std::byte* start = op_.queue.as<std::byte>() + key * key_bytes;
      const std::span next(start + keys * key_bytes, std::min(block_keys, op_.keys - key - keys) * key_bytes);
      if (pairs_) {
        scan_pairs(part, reinterpret_cast<const Bf16*>(start), keys, next, own);
      } else {
        scan_block(part, start, keys, next, own);
      }
    }
  }

  void scan_block(int64_t part, const void* block, int64_t keys, std::span<const std::byte> next,
                  const Buffers& own) const {
    const int64_t width = op_.width;
    const PackedRows rows = multiplier_.pack_a({block, op_.queue.dtype, width}, keys, width, own.keys);
    const Factor across{.data = block, .dtype = op_.queue.dtype, .stride = width, .transposed = true, .cached = true};
    const PackedRows columns = multiplier_.pack_a(across, width, keys, own.transposed);
    for (int64_t query = 0; query < queries_; query += panel_, next = {}) {
      const State state = state_of(part, query);
      multiplier_.multiply({keys, panel_, width, rows, packed_queries(query), own.products, panel_, false, {next}});
      weigh<false>(own.products, keys, state);
      multiplier_.pack_b({own.products, DType::f32, panel_}, keys, panel_, own.weights);
      multiplier_.multiply({width, panel_, keys, columns, own.weights, state.weighted, panel_, true});
    }
  }

  // The logits read the block as it lies, and the gradient as [keys / 2, width] pairs.
  void scan_pairs(int64_t part, const Bf16* block, int64_t keys, std::span<const std::byte> next,
                  const Buffers& own) const {
    const int64_t width = op_.width;
    for (int64_t key = 0; key < keys; key += 2) {
      for_each_vector(0, width, [&](int64_t d, auto n) {
        const Bf16* first = block + key * width + d;  // An odd key out is its own partner, whose weight is zero.
        store(pair_up(first, key + 1 < keys ? first + width : first, n), own.transposed + key / 2 * width + d, n);
      });
    }
    for (int64_t query = 0; query < queries_; query += panel_, next = {}) {
      const State state = state_of(part, query);
      multiply({.rows = keys,
                .columns = panel_,
                .depth = depth_,
                .words = Words::bf16_pairs,
                .a = reinterpret_cast<const Word*>(block),
                .a_stride = depth_,
                .b = packed_queries(query),
                .c = own.products,
                .c_stride = panel_,
                .prefetch = {next}});
      weigh<true>(own.products, keys, state);
      multiply({.rows = width,
                .columns = panel_,
                .depth = ceil_div(keys, 2),
                .words = Words::bf16_pairs,
                .a = own.transposed,
                .a_stride = width,
                .a_transposed = true,
                .b = own.products,
                .c = state.weighted,
                .c_stride = panel_,
                .write = Product::Write::add});
    }
  }

  // Merges the parts with each query's own key, for one vector of queries.
  void finish(int64_t query) const {
    const int64_t at = transposed_at(query), rows = std::min(lanes, op_.rows - query);
    const Vec sharpness = splat(1 / op_.temperature);
    const Vec own = load(own_ + query, rows);
    Vec rival = splat(-infinity);
    for (int64_t part = 0; part < parts_; ++part) rival = hn::Max(rival, load(state_of(part, query).top));
    const Vec top = hn::Max(own, rival);

    // The gradient is (the sum of weight * key - rivals * k) / (total * temperature), over the queue alone.
    float* gradient = q_ + at;  // q has served.
    for (int64_t d = 0; d < op_.width; ++d) store(zeros(), gradient + d * panel_);
    Vec rivals = zeros();
    for (int64_t part = 0; part < parts_; ++part) {
      const State state = state_of(part, query);
      const Vec fade = exponential((load(state.top) - top) * sharpness);
      rivals = hn::MulAdd(load(state.total), fade, rivals);
      for (int64_t i = 0; i < op_.width * panel_; i += panel_) {
        store(hn::MulAdd(load(state.weighted + i), fade, load(gradient + i)), gradient + i);
      }
    }
    const Vec lead = (top - own) * sharpness, total = rivals + exponential(zeros() - lead);
    for (int64_t d = 0; d < op_.width; ++d) {
      float column[lanes];
      store(hn::NegMulAdd(rivals, load(k_ + at + d * panel_), load(gradient + d * panel_)) * sharpness / total, column);
      for (int64_t row = 0; row < rows; ++row) op_.dq.as<float>()[(query + row) * op_.width + d] = column[row];
    }
    const Vec small_loss = hn::Log1p(floats, rivals);  // Keeps its digits when the own key leads by far.
    const Mask leads = hn::And(lead == zeros(), hn::IsFinite(rivals));
    store(hn::IfThenElse(leads, small_loss, lead + logarithm(total)), op_.loss.as<float>() + query, rows);
    store(hn::IfThenZeroElse(rival > own, splat(1)), op_.correct.as<float>() + query, rows);
  }

  const op::InfoNce& op_;
  bool pairs_;
  const Multiplier& multiplier_;
  int64_t queries_, panel_, depth_, blocks_, parts_, state_size_;
  Scratch scratch_;
  float *q_, *k_;  // Transposed into panels.
  float* own_;     // Each query's product with its own key.
  Word* q_words_;
  float* states_;
  int64_t buffer_bytes_;
  std::byte* buffers_;
};

void info_nce(const op::InfoNce& op, void* scratch) { Contrast(op, scratch).run(); }

size_t info_nce_bytes(const op::InfoNce& op) { return Contrast(op, nullptr).bytes(); }

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(InfoNce, info_nce)
HWY_EXPORT(info_nce_bytes);

size_t scratch_bytes(const op::InfoNce& op) { return HWY_DYNAMIC_DISPATCH(info_nce_bytes)(op); }

}  // namespace tacit::cpu
#endif
