// What every benchmark shares: operands to run on, the machine's peaks, and the two ways to time an op.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/backend.h"
#include "engine/communicator.h"

namespace tacit::cpu_benchmark {

constexpr DType f32 = DType::f32;
constexpr std::array activation_types{f32, DType::bf16};

// A back end, and operands of random numbers in its memory.
class Bench {
 public:
  explicit Bench(const TuningRecord& tuning = {});

  // Uniform between `low` and `high`. Bytes are all ones.
  template <class Role = In>
  Role operand(DType dtype, int64_t count, double low = -1, double high = 1) {
    Role role;
    static_cast<Operand&>(role) = draw(dtype, count, low, high);
    return role;
  }

  // i32: entry(0), entry(1), ...
  In indices(int64_t count, const std::function<int64_t(int64_t)>& entry);

  // State, which is read and written.
  InOut state(int64_t count);

  // fp32 [rows, width], of which an op moves only `moved` rows.
  template <class Role>
  Role table(int64_t rows, int64_t width, int64_t moved) {
    bytes_ -= (rows - moved) * width * sizeof(float);
    return operand<Role>(f32, rows * width);
  }

  template <class T>
  In copies(int64_t count, const T& value) {
    const Out array = operand<Out>(DType::u8, count * sizeof(T));
    std::fill_n(array.as<T>(), count, value);
    return {array};
  }

  // Of all operands so far.
  double bytes() const { return bytes_; }

  // Has run once already.
  std::function<void()> runner(const Op& op);

 private:
  Operand draw(DType dtype, int64_t count, double low, double high);

  SingleProcess alone_;
  std::unique_ptr<Backend> backend_;
  std::vector<Buffer> buffers_;
  double bytes_ = 0;
};

// Each is a rate per second.
struct Peak {
  double bytes, fp32_flops, bf16_flops;
};

// Measured by the first call.
const Peak& peak();

// Draws an op's operands. It is called only if the filter selects the benchmark.
using MakeOp = std::function<Op(Bench&)>;

// Registers an op that is bound by memory. It must touch each of its operands once.
void add_stream(const std::string& name, const MakeOp& make);

// Registers an op that is bound by its `flops` operations on factors of this type.
void add_arithmetic(const std::string& name, DType dtype, double flops, const MakeOp& make,
                    const TuningRecord& tuning = {});

}  // namespace tacit::cpu_benchmark
