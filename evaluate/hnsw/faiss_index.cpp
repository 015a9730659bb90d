// FAISS builds and walks the graph. The rows are ours, in 8 bits: a walk is bound by the memory that it reads, and
// Debian's FAISS has no vector instructions for them.
#include <faiss/IndexHNSW.h>
#include <faiss/impl/DistanceComputer.h>
#include <omp.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "evaluate/hnsw_index.h"

namespace tacit {
namespace {

constexpr int links = 16, building_effort = 64;  // M and efConstruction.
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

// To FAISS a vector is one float, whose bits are a node's number.
float vector_of(int32_t node) { return std::bit_cast<float>(node); }

class SquaredDistances final : public faiss::DistanceComputer {
 public:
  explicit SquaredDistances(const Codes& codes) : codes_(codes) {}

  void set_query(const float* vector) override { widen(std::bit_cast<int32_t>(*vector), query_); }
  float operator()(int64_t node) override { return between(query_, node); }
  float symmetric_dis(int64_t a, int64_t b) override {
    if (b != other_.node) widen(b, other_);  // FAISS compares one `b` with several in turn.
    return between(other_, a);
  }

 private:
  struct Wide {
    int64_t node = -1;
    std::vector<int16_t> levels;
  };

  void widen(int64_t node, Wide& wide) const {
    wide.node = node;
    wide.levels.assign(codes_.row(node).begin(), codes_.row(node).end());
  }

  float between(const Wide& wide, int64_t node) const {
    const Codes::Size a = codes_.sizes[wide.node], b = codes_.sizes[node];
    const int32_t product = dot(wide.levels.data(), codes_.row(node).data(), codes_.stride / lanes);
    return a.square + b.square - 2 * a.step * b.step * static_cast<float>(product);
  }

  const Codes& codes_;
  Wide query_, other_;
};

class Storage final : public faiss::Index {
 public:
  explicit Storage(const Codes& codes) : Index(1), codes_(codes) {}

  void add(int64_t count, const float* /*vectors*/) override { ntotal += count; }
  void reset() override { ntotal = 0; }
  faiss::DistanceComputer* get_distance_computer() const override { return new SquaredDistances(codes_); }
  void search(int64_t /*count*/, const float* /*vectors*/, int64_t /*k*/, float* /*distances*/, int64_t* /*nodes*/,
              const faiss::SearchParameters* /*parameters*/) const override {
    throw std::logic_error("only the graph is searched");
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
  FaissIndex(int64_t rows, int64_t width) : width_(width), codes_{(width + lanes - 1) / lanes * lanes} {
    codes_.levels.resize(rows * codes_.stride);
    index_.hnsw.efConstruction = building_effort;
  }

  void add(std::span<const float> rows) override {
    std::vector<float> vectors;
    for (; !rows.empty(); rows = rows.subspan(width_)) {
      vectors.push_back(vector_of(static_cast<int32_t>(codes_.sizes.size())));
      encode(rows.first(width_));
    }
    const Threads one(1);
    index_.add(std::ssize(vectors), vectors.data());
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
  void encode(std::span<const float> row) {
    float largest = 1e-20F, square = 0;
    for (const float value : row) largest = std::max(largest, std::abs(value));
    const float step = largest / INT8_MAX;
    int8_t* level = &codes_.levels[codes_.sizes.size() * codes_.stride];
    for (const float value : row) {
      const float rounded = std::nearbyint(value / step);
      *level++ = static_cast<int8_t>(rounded);
      square += rounded * rounded;
    }
    codes_.sizes.push_back({step, square * step * step});
  }

  int64_t width_;
  Codes codes_;
  Storage storage_{codes_};
  faiss::IndexHNSW index_{&storage_, links};
};

}  // namespace
}  // namespace tacit

tacit::HnswIndex* tacit_make_hnsw_index(int64_t rows, int64_t width) { return new tacit::FaissIndex(rows, width); }
