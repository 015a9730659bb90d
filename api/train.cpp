// Training in tacit's loop.
#include <fmt/ranges.h>

#include "api/custom_method.h"
#include "api/host.h"
#include "commands/train.h"
#include "methods/registry.h"
#include "tacit/train.h"

namespace tacit::v2 {
namespace {

Result result_of(const TrainingResult& trained, const std::string& method) {
  if (trained.signal != 0) throw Stopped();
  Result result{trained.step,
                trained.loss,
                trained.images_per_s,
                trained.checkpoint,
                metrics_of(trained.scores),
                trained.verdict,
                parts_of(trained.scores),
                method};
  for (const Score& score : trained.untrained_scores) result.scores[score.name + "_untrained"] = score.value;
  return result;
}

Result train_by(const tacit::Method& method, const Settings& settings, const Context& context) {
  const auto run = [&](auto&... how) { return method.run(method, how...); };
  return result_of(call_command(method_command(method), settings, context, run), method.name);
}

Result train_automatically(const Settings& settings, const Context& context) {
  const AutomaticResult trained = call_command(train_command(), settings, context, run_train);
  Result result = result_of(trained, trained.method);
  result.report = trained.report;
  result.embeddings = trained.embeddings;
  result.start = trained.start;
  result.kept = trained.kept;
  return result;
}

}  // namespace

std::vector<std::string> methods() {
  std::vector<std::string> names;
  for (const tacit::Method& method : all_methods()) names.push_back(method.name);
  return names;
}

Result train(const std::string& method, const Settings& settings, const Context& context) {
  if (method == "auto") return train_automatically(settings, context);
  if (const std::optional<tacit::Method> found = method_named(method)) return train_by(*found, settings, context);
  throw InputError(
      fmt::format("the method is \"{}\", and must be one of {}, or auto.", method, fmt::join(methods(), ", ")));
}

Result train(const Method& method, const Settings& settings, const Context& context) {
  return train_by(whole_method(method), settings, context);
}

}  // namespace tacit::v2
