#include "tools/cli/command.h"

#include "commands/eval.h"
#include "methods/registry.h"
#include "tools/cli/check_output.h"
#include "tools/cli/console.h"
#include "tools/cli/json_output.h"
#include "tools/cli/launch.h"

namespace tacit::cli {
namespace {

// What a result shows on rank 0, beside what its command has said on the way.
template <class Result>
void show(const Result& result, bool json) {
  if constexpr (std::same_as<Result, CheckResult>) print_findings(result);
  if (json) return print_json(json_of(result));
  if constexpr (std::same_as<Result, SearchResult> || std::same_as<Result, SelectResult>) print_table(result.csv());
  if constexpr (std::same_as<Result, PredictResult>) {
    if (result.out.empty()) print_table(result.csv());
  }
}

// `call` is the command's function.
Subcommand showing(Command command, const auto& call) {
  return {std::move(command), [call = call](Settings& settings, Watchdog& world, Observer& observer, bool json) {
            const auto result = call(settings, world, observer);
            if (world.ranks().rank == 0) show(result, json);
            if constexpr (std::derived_from<std::remove_const_t<decltype(result)>, TrainingResult>) {
              if (result.signal != 0) return 128 + result.signal;
            }
            return 0;
          }};
}

// The library writes no file unless it is asked to.
MatchResult match_into_files(Settings& settings, Communicator& world, Observer& observer) {
  settings.give_flag("out", "match.flo");
  return run_match(settings, world, observer);
}

AuditResult audit_into_files(Settings& settings, Communicator& world, Observer& observer) {
  settings.give_flag("out", "audit.html");
  return run_audit(settings, world, observer);
}

}  // namespace

std::vector<Subcommand> subcommands() {
  std::vector all{showing(train_command(), run_train)};
  for (const Method& method : all_methods()) {
    all.push_back(showing(method_command(method), [method](auto&... how) { return method.run(method, how...); }));
    all.back().wanted_ranks = method.wanted_ranks;
  }
  all.insert(all.end(),
             {showing(knn_command(), run_knn), showing(eval_command(), run_eval), showing(embed_command(), run_embed),
              showing(predict_command(), [](auto&... how) { return run_predict(how...); }),
              showing(search_command(), [](auto&... how) { return run_search(how...); }),
              showing(audit_command(), audit_into_files), showing(select_command(), run_select),
              showing(match_command(), match_into_files), showing(synth_command(), run_synth),
              showing(export_command(), run_export),
              showing(report_command(), [](auto&... how) { return run_report(how...); }),
              showing(check_command(), run_check), bench_command(), plan_command(), selftest_command()});
  return all;
}

SettingSpecs flags_of(const Subcommand& command) {
  SettingSpecs specs = command.settings;
  if (command.shares_work) specs.push_back(ranks_setting());
  if (command.takes_json) {
    specs.push_back(
        {"json", SettingSpec::Type::flag, SettingSpec::Role::launch, "Print the result as one JSON object"});
  }
  return specs;
}

}  // namespace tacit::cli
