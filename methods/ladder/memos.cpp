#include "methods/ladder/memos.h"

#include "dist/together.h"
#include "io/safetensors.h"

namespace tacit {
namespace {

Array scalar_array(double value) { return Array::of({}, std::vector{value}); }

}  // namespace

double seconds_of(const NamedArrays& memo) { return memo.at("seconds").values<double>().at(0); }

double Memos::seconds() const {
  const std::chrono::duration<double> launch = std::chrono::steady_clock::now() - start_;
  return gather(world_, std::vector{launch.count() + recalled_seconds_}).front();
}

bool Memos::recall(const std::string& name, NamedArrays& arrays) {
  arrays.clear();
  if (std::error_code absent; world_.ranks().rank == 0 && std::filesystem::exists(file_of(name), absent)) {
    try {
      arrays = read_safetensors(file_of(name)).tensors;
    } catch (const InputError&) {
      arrays.clear();
    }
  }
  const bool found = arrays.contains("seconds");
  if (found) recalled_seconds_ += seconds_of(arrays);
  return !on_all_ranks(world_, !found);
}

void Memos::keep(const std::string& name, NamedArrays arrays, double seconds) const {
  if (world_.ranks().rank != 0) return;
  arrays["seconds"] = scalar_array(seconds);
  std::filesystem::create_directories(folder_);
  write_safetensors(file_of(name), {std::move(arrays)});
}

NamedArrays Memos::remember(const std::string& name, const std::function<NamedArrays()>& make,
                            const std::function<void()>& prepare) {
  NamedArrays arrays;
  if (!recall(name, arrays)) {
    const double before = seconds();
    if (prepare) prepare();
    together(world_, [&] {
      if (world_.ranks().rank == 0) arrays = make();
    });
    arrays["seconds"] = scalar_array(seconds() - before);
    keep(name, arrays, seconds_of(arrays));
  }
  broadcast(world_, arrays);
  return arrays;
}

double Memos::decide(const std::string& name, double value) {
  return remember(name, [&] { return NamedArrays{{"value", scalar_array(value)}}; }).at("value").values<double>().at(0);
}

}  // namespace tacit
