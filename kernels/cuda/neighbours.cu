// Selecting from a block of scores, with a block of threads for each row. Both ops are bound by reading the scores,
// as nearly all of them fail one comparison with the worst of their row's list.
#include "kernels/cuda/packs.cuh"
#include "kernels/ops/neighbours.h"

namespace tacit::cuda {
namespace {

using op::Scored;

constexpr int loads_per_thread = 4, tile_columns = loads_per_thread * block_threads;
constexpr int merged_from = 256;  // So many candidates are merged at once, which raises the floor.

// A row's list in global memory, which may be of any length.
struct List {
  float* best;
  int32_t* index;
  int k;

  __device__ Scored operator[](int place) const { return {best[place], index[place]}; }
  // What falls past the end is dropped.
  __device__ void put(int place, const Scored& entry) const {
    if (place >= k) return;
    best[place] = entry.score;
    index[place] = entry.index;
  }
};

// Scores that have passed the floor, in any order until they are sorted.
struct Candidates {
  Scored entries[2 * tile_columns];  // A tile may add to fewer than `merged_from`, and sorting takes a power of two.
  int places[merged_from + tile_columns];
  int count;
};

// How many of 0 ... count - 1 pass a test that holds up to some point.
template <class Test>
__device__ __forceinline__ int count_passing(int count, Test test) {
  int low = 0;
  for (int high = count; low != high;) {
    const int middle = (low + high) / 2;
    if (test(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// A bitonic network, best first. It ends with a barrier.
__device__ void sort(Scored* entries, int count) {
  int size = 2;
  while (size < count) size *= 2;
  for (int i = count + static_cast<int>(threadIdx.x); i < size; i += block_threads) entries[i] = Scored();
  __syncthreads();
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += block_threads) {
        const int i = 2 * pair - (pair & (gap - 1));
        const Scored a = entries[i], b = entries[i + gap];
        if (b.beats(a) != ((i & run) == 0)) continue;
        entries[i] = b;
        entries[i + gap] = a;
      }
      __syncthreads();
    }
  }
}

// An entry's new place is its own, plus the number in the other list that beat it. Places only rise, so the list moves
// in place, from its end.
__device__ void merge(const List& list, Candidates& shared, int count) {
  sort(shared.entries, count);
  if (threadIdx.x == 0) shared.count = 0;
  for (int i = threadIdx.x; i < count; i += block_threads) {
    shared.places[i] = i + count_passing(list.k, [&](int place) { return list[place].beats(shared.entries[i]); });
  }
  for (int end = list.k; end > 0; end -= block_threads) {
    const int place = end - 1 - static_cast<int>(threadIdx.x);
    const Scored entry = place >= 0 ? list[place] : Scored();
    __syncthreads();
    if (place < 0) continue;
    list.put(place + count_passing(count, [&](int i) { return shared.entries[i].beats(entry); }), entry);
  }
  for (int i = threadIdx.x; i < count; i += block_threads) list.put(shared.places[i], shared.entries[i]);
  __syncthreads();
}

__device__ __forceinline__ bool shares_label(const op::ScoreBlock& block, int column) {
  return block.row_labels.as<int32_t>()[blockIdx.x] == block.column_labels.as<int32_t>()[column];
}

// Calls use(column, score) for this thread's columns from `begin` to `end`.
template <class Use>
__device__ __forceinline__ void scan(const op::ScoreBlock& block, int begin, int end, Use use) {
  const float* scores = block.scores.as<float>() + blockIdx.x * block.columns;
  for_each_batched<loads_per_thread>(
      begin + static_cast<int>(threadIdx.x), block_threads, end, [&](int column) { return scores[column]; }, use);
}

// Fuses the filter, the sort and the merge, so that only the lists are written. The order in which candidates arrive
// varies, and their sorted order does not.
__global__ void __launch_bounds__(block_threads, 4) top_k(op::TopK op) {
  const int first = op.block.range.as<int32_t>()[0], columns = op.block.range.as<int32_t>()[1];
  const List list{op.best.as<float>() + blockIdx.x * op.k, op.index.as<int32_t>() + blockIdx.x * op.k,
                  static_cast<int>(op.k)};
  Candidates& shared = *shared_memory<Candidates>();
  for (int place = threadIdx.x; first == 0 && place < list.k; place += block_threads) list.put(place, Scored());
  if (threadIdx.x == 0) shared.count = 0;
  __syncthreads();

  for (int begin = 0; begin < columns; begin += tile_columns) {
    const int end = std::min(begin + tile_columns, columns);
    const Scored floor = list[list.k - 1];
    scan(op.block, begin, end, [&](int column, float score) {
      const Scored entry{score, first + column};
      if (!entry.beats(floor) || (op.block.row_labels && !shares_label(op.block, column))) return;
      shared.entries[atomicAdd(&shared.count, 1)] = entry;
    });
    __syncthreads();
    const int count = shared.count;
    __syncthreads();
    if (count >= merged_from || (end == columns && count > 0)) merge(list, shared, count);
  }
}

// The counts are integers, so the order of the atomics changes nothing.
__global__ void __launch_bounds__(block_threads) count_rivals(op::CountRivals op) {
  const float* best = op.best.as<float>() + blockIdx.x * op.k;
  const int32_t* index = op.index.as<int32_t>() + blockIdx.x * op.k;
  int32_t* counts = op.counts.as<int32_t>() + blockIdx.x * op.k;
  const int first = op.block.range.as<int32_t>()[0], k = static_cast<int>(op.k);
  for (int place = threadIdx.x; first == 0 && place < k; place += block_threads) counts[place] = 0;
  __syncthreads();
  const int filled = count_passing(k, [&](int place) { return index[place] >= 0; });
  if (filled == 0) return;
  const float floor = best[filled - 1];
  scan(op.block, 0, op.block.range.as<int32_t>()[1], [&](int column, float score) {
    if (!(score >= floor) || shares_label(op.block, column)) return;
    atomicAdd(counts + count_passing(filled, [&](int place) { return best[place] > score; }), 1);
  });
}

}  // namespace

void run(const op::TopK& op, const Launch& launch) {
  launch_kernel(top_k, {.blocks = dim3(op.block.rows), .shared_bytes = sizeof(Candidates)}, launch, op);
}

void run(const op::CountRivals& op, const Launch& launch) {
  launch_kernel(count_rivals, {.blocks = dim3(op.block.rows)}, launch, op);
}

}  // namespace tacit::cuda
