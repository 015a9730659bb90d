// FAISS holds and walks the graph. The rows are ours, in 8 bits: a walk is bound by the memory that it reads, and
// Debian's FAISS has no vector instructions for them.
#include <faiss/IndexHNSW.h>
#include <faiss/impl/DistanceComputer.h>
#include <omp.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "evaluate/hnsw_index.h"

namespace tacit {
namespace {

constexpr int64_t lanes = 32;

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
int32_t
dot(const int16_t* a, const int8_t* b, int64_t blocks) {
  int32_t sum = 0;
  for (int64_t i = 0; i < blocks * lanes; ++i) sum += a[i] * static_cast<int16_t>(b[i]);
  return sum;
}

struct Codes {
  struct Size {
    float step, square;  // Of one level, and of the row's length.
  };

  std::span<const int8_t> row(int64_t node) const { return std::span(levels).subspan(node * stride, stride); }

  int64_t stride;
  std::vector<int8_t> levels;  // [nodes, stride]
  std::vector<Size> sizes;
};

[[noreturn]] void refuse_call() { throw std::logic_error("this index is only walked"); }

// To FAISS a vector is one float, whose bits are a node's number.
float vector_of(int32_t node) { return std::bit_cast<float>(node); }

class SquaredDistances final : public faiss::DistanceComputer {
 public:
  explicit SquaredDistances(const Codes& codes) : codes_(codes) {}

  void set_query(const float* vector) override {
    const std::span levels = codes_.row(std::bit_cast<int32_t>(*vector));
    query_.assign(levels.begin(), levels.end());
    size_ = codes_.sizes[std::bit_cast<int32_t>(*vector)];
  }

  float operator()(int64_t node) override {
    const int32_t product = dot(query_.data(), codes_.row(node).data(), codes_.stride / lanes);
    const auto [step, square] = codes_.sizes[node];
    return size_.square + square - 2 * size_.step * step * static_cast<float>(product);
  }

  float symmetric_dis(int64_t /*a*/, int64_t /*b*/) override { refuse_call(); }

 private:
  const Codes& codes_;
  std::vector<int16_t> query_;
  Codes::Size size_{};
};

class Storage final : public faiss::Index {
 public:
  explicit Storage(const Codes& codes) : Index(1), codes_(codes) {}

  void add(int64_t /*count*/, const float* /*vectors*/) override { refuse_call(); }
  void reset() override { refuse_call(); }
  faiss::DistanceComputer* get_distance_computer() const override { return new SquaredDistances(codes_); }
  void search(int64_t /*count*/, const float* /*vectors*/, int64_t /*k*/, float* /*distances*/, int64_t* /*nodes*/,
              const faiss::SearchParameters* /*parameters*/) const override {
    refuse_call();
  }

 private:
  const Codes& codes_;
};

// FAISS takes the calling thread's OpenMP setting, which may be a host program's.
class Threads {
 public:
  explicit Threads(int count) { omp_set_num_threads(count); }
  ~Threads() { omp_set_num_threads(before_); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

 private:
  int before_ = omp_get_max_threads();
};

class FaissIndex final : public HnswIndex {
 public:
  // The bottom layer has twice FAISS's M links.
  FaissIndex(int64_t nodes, int64_t width, int links)
      : codes_{(width + lanes - 1) / lanes * lanes}, index_(&storage_, links / 2) {
    codes_.levels.resize(nodes * codes_.stride);
    codes_.sizes.resize(nodes);
    index_.ntotal = storage_.ntotal = nodes;
    index_.hnsw.levels.assign(nodes, 1);
    index_.hnsw.prepare_level_tab(nodes, true);
    index_.hnsw.check_relative_distance = false;  // That check is slow, and seldom ends a walk sooner.
  }

  void set(int64_t node, std::span<const float> row, std::span<const int32_t> links) override {
    encode(node, row);
    size_t begin = 0, end = 0;
    index_.hnsw.neighbor_range(node, 0, &begin, &end);
    std::copy_n(links.begin(), std::min(links.size(), end - begin), &index_.hnsw.neighbors[begin]);
  }

  std::vector<int64_t> nearest(std::span<const int32_t> nodes, int k, int effort, int threads) override {
    std::vector<float> vectors(nodes.size()), zeros(nodes.size()), distances(nodes.size() * k);
    std::ranges::transform(nodes, vectors.begin(), vector_of);
    std::vector<int64_t> found(nodes.size() * k);
    index_.hnsw.efSearch = effort;
    const Threads all(threads);
    index_.search_level_0(std::ssize(nodes), vectors.data(), k, nodes.data(), zeros.data(), distances.data(),
                          found.data());
    return found;
  }

 private:
  void encode(int64_t node, std::span<const float> row) {
    float largest = 1e-20F, square = 0;
    for (const float value : row) largest = std::max(largest, std::abs(value));
    const float step = largest / INT8_MAX;
    int8_t* level = &codes_.levels[node * codes_.stride];
    for (const float value : row) {
      const float rounded = std::nearbyint(value / step);
      *level++ = static_cast<int8_t>(rounded);
      square += rounded * rounded;
    }
    codes_.sizes[node] = {step, square * step * step};
  }

  Codes codes_;
  Storage storage_{codes_};
  faiss::IndexHNSW index_;
};

}  // namespace
}  // namespace tacit

tacit::HnswIndex* tacit_make_hnsw_index(int64_t nodes, int64_t width, int links) {
  return new tacit::FaissIndex(nodes, width, links);
}
