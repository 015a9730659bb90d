#include "tools/cli/completion.h"

#include <fmt/ranges.h>

#include "io/json.h"

namespace tacit::cli {

std::string completion_script(const std::vector<Subcommand>& commands) {
  std::string names = "completion --help --version", cases;
  for (const Subcommand& command : commands) {
    names += " " + command.name;
    std::string flags = "--help --config";
    for (const SettingSpec& spec : flags_of(command)) {
      if (!spec.positional) flags += " --" + spec.name;
      if (spec.choices.empty()) continue;
      std::string choices;
      for (const std::string& choice : spec.choices) choices += " " + choice;
      const std::string before = spec.positional ? command.name + ",[!-]*" : "--" + spec.name + ",*";
      cases += fmt::format("    {},{}) offered='{}' ;;\n", command.name, before, choices.substr(1));
    }
    cases += fmt::format("    {},*,-*) offered='{}' ;;\n", command.name, flags);
  }
  return fmt::format(R"sh(if [ -n "${{ZSH_VERSION-}}" ]; then autoload -U +X bashcompinit && bashcompinit; fi
_tacit() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} offered=
  case "${{COMP_WORDS[1]}},${{COMP_WORDS[COMP_CWORD - 1]}},${{current:- }}" in
{}  esac
  if [ "$COMP_CWORD" = 1 ]; then offered='{}'; fi
  COMPREPLY=($(compgen -W "$offered" -- "$current"))
}}
complete -o default -F _tacit tacit
)sh",
                     cases, names);
}

std::string value_name(const SettingSpec& spec) {
  using enum SettingSpec::Type;
  if (!spec.choices.empty()) return fmt::format("{}", fmt::join(spec.choices, "|"));
  if (spec.type == flag) return "";
  return spec.type == integer ? "N" : spec.type == real ? "X" : spec.type == path ? "PATH" : "TEXT";
}

std::string commands_as_json(const std::vector<Subcommand>& commands) {
  Json all = Json::array();
  for (const Subcommand& command : commands) {
    Json flags = Json::array();
    for (const SettingSpec& spec : flags_of(command)) {
      flags.push_back(
          {{"name", spec.name}, {"value", value_name(spec)}, {"positional", spec.positional}, {"help", spec.help}});
    }
    all.push_back(
        {{"name", command.name}, {"summary", command.summary}, {"examples", command.examples}, {"flags", flags}});
  }
  return json_text(all) + "\n";
}

}  // namespace tacit::cli
