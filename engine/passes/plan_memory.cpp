#include <algorithm>
#include <numeric>

#include "engine/passes.h"

namespace tacit {
namespace {

constexpr int64_t alignment = 256;

// Memory that is in use from node `first` to node `last`.
struct Block {
  size_t bytes;
  int first, last;
  size_t offset = 0;
};

// Largest first, each at the lowest offset that is free for its whole life. Returns the total.
size_t place(std::vector<Block>& blocks) {
  std::vector<Block*> by_size, by_offset;
  for (Block& block : blocks) {
    block.bytes = round_up(static_cast<int64_t>(block.bytes), alignment);
    if (block.bytes > 0) by_size.push_back(&block);
  }
  std::ranges::stable_sort(by_size, std::greater(), &Block::bytes);

  size_t total = 0;
  for (Block* block : by_size) {
    for (const Block* other : by_offset) {
      if (other->last < block->first || block->last < other->first) continue;
      if (block->offset + block->bytes <= other->offset) break;
      block->offset = std::max(block->offset, other->offset + other->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, block->offset, {}, &Block::offset), block);
    total = std::max(total, block->offset + block->bytes);
  }
  return total;
}

}  // namespace

MemoryPlan plan_memory(const Trace& trace, const std::vector<size_t>& value_bytes,
                       const std::vector<size_t>& scratch_bytes) {
  const std::vector<Uses> uses = find_uses(trace);
  const int end = static_cast<int>(trace.nodes.size());

  std::vector<Block> blocks;  // One for each value, then one for each node.
  for (size_t i = 0; i < trace.values.size(); ++i) {
    const Value::Kind kind = trace.values[i].kind;
    const Uses& use = uses[i];
    const bool computed = kind == Value::Kind::computed;
    const bool absent =
        kind == Value::Kind::state || kind == Value::Kind::resident || (computed && use.writers.empty());
    const auto runs_once = [&](int node) { return trace.nodes[node].once; };
    const bool lasts =
        kind == Value::Kind::constant || (std::ranges::any_of(use.writers, runs_once) &&
                                          (use.is_output || !std::ranges::all_of(use.readers, runs_once)));
    const int first = computed && !absent && !lasts ? use.writers.front() : -1;
    const int last = use.is_output || lasts ? end : use.readers.empty() ? first : use.readers.back();
    blocks.push_back({absent ? 0 : value_bytes[i], first, last});
  }
  for (int node = 0; node < end; ++node) blocks.push_back({scratch_bytes[node], node, node});

  // A node that runs beside later ones keeps its memory into the first that waits for it, which so cannot be one that
  // overwrites it in place too early.
  for (int node = 0; node < end; ++node) {
    if (trace.nodes[node].beside == 0) continue;
    const auto keep = [&](Block& block) { block.last = std::max(block.last, node + trace.nodes[node].beside + 1); };
    for_each_operand(trace.nodes[node].op, [&](const Operand& operand, Access) { keep(blocks[operand.value]); });
    keep(blocks[trace.values.size() + node]);
  }

  // An output takes over the block of an input that ends at its node, where the op allows it.
  std::vector<int> block_of(trace.values.size());
  std::iota(block_of.begin(), block_of.end(), 0);
  for (int node = 0; node < end; ++node) {
    const auto [output, input] = in_place_pair(trace.nodes[node].op);
    if (output < 0 || std::ranges::count(uses[input].readers, node) != 1) continue;
    Block &from = blocks[block_of[input]], &to = blocks[output];
    if (from.last != node || to.first != node || from.bytes != to.bytes || to.bytes == 0) continue;
    from.last = to.last;
    to.bytes = 0;
    block_of[output] = block_of[input];
  }

  MemoryPlan plan{.bytes = place(blocks)};
  for (const int block : block_of) plan.value_offsets.push_back(blocks[block].offset);
  for (int node = 0; node < end; ++node) plan.scratch_offsets.push_back(blocks[trace.values.size() + node].offset);
  return plan;
}

}  // namespace tacit
