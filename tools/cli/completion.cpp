#include "tools/cli/completion.h"

#include <fmt/core.h>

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

}  // namespace tacit::cli
