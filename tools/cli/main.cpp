// Parses the command line, runs one command, and turns its outcome into a message and an exit status.
#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <csignal>

#include "dist/together.h"
#include "dist/world.h"
#include "io/edit_distance.h"
#include "io/inert_text.h"
#include "run/config_file.h"
#include "tools/cli/command.h"
#include "tools/cli/completion.h"
#include "tools/cli/console.h"
#include "tools/cli/launch.h"
#include "tools/cli/nccl_defaults.h"

namespace tacit::cli {
namespace {

constexpr int failed = 1, bad_input = 2;

// Most commands take --data, so those that take their data without a flag accept it too.
bool is_data_in_place(const SettingSpec& spec) { return spec.positional && spec.name == "data"; }

void add_command(CLI::App& app, const Subcommand& command) {
  CLI::App& sub = *app.add_subcommand(command.name, command.summary);
  sub.footer("Examples:\n" + command.examples);
  // tacit reads --config itself. Newer CLI11s refuse both "data" and "--data" if their own config files may set them.
  sub.option_defaults()->configurable(false);
  sub.add_option("--config", "A YAML or JSON file of these settings; flags override it")->type_name("PATH");
  for (const SettingSpec& spec : flags_of(command)) {
    if (spec.type == SettingSpec::Type::flag) {
      sub.add_flag("--" + spec.name, spec.help);
      continue;
    }
    const std::string type = value_name(spec);
    CLI::Option* option = sub.add_option(spec.positional ? spec.name : "--" + spec.name, spec.help)->type_name(type);
    spec.several ? option->expected(1, -1)->allow_extra_args() : option->take_last();
    if (!is_data_in_place(spec)) continue;
    sub.add_option("--data", "The same, as a flag")->type_name(type)->take_last()->excludes(option);
  }
}

Settings settings_of(const Subcommand& command, const CLI::App& parsed) {
  Settings settings(flags_of(command));
  for (const SettingSpec& spec : flags_of(command)) {
    const bool in_place = spec.positional && !(is_data_in_place(spec) && parsed["--data"]->count() > 0);
    const std::string name = in_place ? spec.name : "--" + spec.name;
    const std::vector<std::string>& words = parsed[name]->results();
    if (words.empty()) continue;
    settings.give_flag(spec.name, spec.several ? CLI::detail::join(words, {spec.separator()}) : words.back(), name);
  }
  if (parsed["--config"]->count() > 0) read_config_file(parsed["--config"]->results().back(), settings);
  if (const int64_t wanted = command.wanted_ranks ? command.wanted_ranks(settings) : 0; wanted > 0) {
    if (settings.given("ranks") && settings.integer("ranks", 0) != wanted) {
      throw InputError("--devices and --ranks ask for different numbers of ranks. Give one of them.");
    }
    settings.give_flag("ranks", std::to_string(wanted));
  }
  return settings;
}

std::string nearest_of(const std::vector<std::string>& names, const std::string& word) {
  return std::ranges::min(names, {}, [&](const std::string& name) { return edit_distance(word, name); });
}

// Names the first word that was not understood, and what it may have meant.
std::string unexpected_word(const CLI::App& app) {
  const std::vector<std::string> words = app.remaining(true);
  const bool is_flag = words.front().starts_with("--");
  const std::string word = words.front().substr(0, is_flag ? words.front().find('=') : std::string::npos);
  std::vector<std::string> names;
  if (app.get_subcommands().empty() || app.remaining_size() > 0) {
    if (is_flag) return fmt::format("{} must follow a command", word);
    for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
    return fmt::format(R"("{}" is not a command. The nearest is "{}")", word, nearest_of(names, word));
  }
  const CLI::App& command = *app.get_subcommands().front();
  if (!is_flag) return fmt::format(R"("{}" was not expected, as it is the value of no flag)", word);
  for (const CLI::Option* option : command.get_options()) {
    if (option->nonpositional()) names.push_back(option->get_name());
  }
  return fmt::format("{} is not a flag of {}. The nearest is {}", word, command.get_name(), nearest_of(names, word));
}

int run_watched(const Subcommand& command, Settings& flags, Communicator& world) {
  Console console(world.ranks());
  Settings settings(command.settings);
  flags.pass_to(settings);
  return command.run(settings, *watch_ranks(settings, world, console), console, flags.flag("json"));
}

// A full disk shows only when the buffer is written.
void flush_results() {
  constexpr const char* failure = "cannot write to standard output";
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), failure);
  if (std::ferror(stdout) != 0) throw std::runtime_error(failure);
}

int run(int argc, char** argv, Communicator& world) {
  const std::vector<Subcommand> commands = subcommands();
  CLI::App app("tacit learns image representations from few labels or none.", "tacit");
  app.set_version_flag("--version", "tacit " TACIT_VERSION);
  app.require_subcommand(0, 1);
  for (const Subcommand& command : commands) add_command(app, command);
  CLI::App& completion = *app.add_subcommand("completion", "Print a script that completes commands in bash and zsh");
  completion.add_flag("--json")->description(
      "Print the commands and their flags as JSON instead, for other shells and tools");
  completion.footer("Examples:\n  source <(tacit completion)");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return world.ranks().rank == 0 ? app.exit(help_or_version) : 0;
  } catch (const CLI::ParseError& error) {
    const std::string name = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    const bool unexpected = dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr && app.remaining_size(true) > 0;
    throw Shared<InputError>(
        fmt::format("{}. See `tacit {}--help`.", unexpected ? unexpected_word(app) : error.what(), name));
  }

  if (completion.parsed()) {
    fmt::print("{}", completion["--json"]->count() > 0 ? commands_as_json(commands) : completion_script(commands));
    return 0;
  }
  for (const Subcommand& command : commands) {
    if (!app.got_subcommand(command.name)) continue;
    Settings settings({});
    together(world, [&] { settings = settings_of(command, *app.get_subcommand(command.name)); });
    if (const int64_t ranks = settings.integer("ranks", world.ranks().count); ranks != world.ranks().count) {
      return run_local_ranks(ranks, world.ranks(), {argv, argv + argc});
    }
    return run_watched(command, settings, world);
  }
  if (world.ranks().rank == 0) fmt::print(stderr, "{}", app.help());
  return bad_input;
}

// An error that all ranks share is reported once. Any other ends them all, as they would wait for ever.
int report(const std::exception& error, Communicator* world) {
  const int status = dynamic_cast<const InputError*>(&error) ? bad_input : failed;
  const bool shared = dynamic_cast<const OnAllRanks*>(&error) != nullptr;
  const Ranks ranks = world ? world->ranks() : Ranks();
  const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  if (!shared || ranks.rank == 0) {
    const std::string where = shared || ranks.count == 1 ? "" : fmt::format(" (rank {})", ranks.rank);
    std::fprintf(stderr, "tacit%s: %s\n", where.c_str(), out_of_memory ? "out of memory" : inert(error.what()).c_str());
  }
  if (!shared && world != nullptr) world->abort(status);
  return status;
}

}  // namespace
}  // namespace tacit::cli

int main(int argc, char** argv) {
  // A file size limit is then an error that can be reported, and a closed log does not end a run.
  for (const int signal : {SIGXFSZ, SIGPIPE}) std::signal(signal, SIG_IGN);
  tacit::cli::prefer_plain_collectives();
  std::unique_ptr<tacit::Communicator> world;
  try {
    world = tacit::join_world();
    const int status = tacit::cli::run(argc, argv, *world);
    tacit::cli::flush_results();
    return status;
  } catch (const std::exception& error) {
    return tacit::cli::report(error, world.get());
  }
}
