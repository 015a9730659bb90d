// A command's settings. One table of specs yields its flags, its config keys and its config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace tacit {

struct SettingSpec {
  enum class Type : uint8_t { flag, integer, real, text, path };
  enum class Role : uint8_t {
    result,     // Shapes what is learnt. A checkpoint records it, and resuming with another value is refused.
    execution,  // Where and how fast: in config.json, and free to change.
    scoring,    // Like those, and says which images are scored, or how.
    launch,     // Concerns this launch alone.
  };

  std::string name;  // The flag without its dashes, and the config key.
  Type type;
  Role role;
  std::string help;
  double min = 0, max = std::numeric_limits<int32_t>::max();  // For numbers.
  std::vector<std::string> choices;                           // For text; empty allows any.
  bool positional = false;
  bool several = false;  // The flag takes one word or more, which are given with `separator` between.

  // A path may hold a comma.
  char separator() const { return type == Type::path ? '\0' : ','; }
};
using SettingSpecs = std::vector<SettingSpec>;

// Settings as text, by name.
using SettingTexts = std::map<std::string, std::string>;

using SettingValue = std::variant<bool, int64_t, double, std::string>;
// In the order of their specs.
using SettingValues = std::vector<std::pair<std::string, SettingValue>>;

SettingSpecs joined(std::initializer_list<SettingSpecs> lists);
std::string to_text(const SettingValue& value);

class Settings {
 public:
  explicit Settings(SettingSpecs specs) : specs_(std::move(specs)) {}

  // Checks and keeps a value, unless the setting has one: give flags first, then the config file.
  // `origin` starts any message, as in "--batch" or "run.yaml, line 3: batch". Throws InputError.
  void give(const std::string& name, const std::string& text, const std::string& origin);
  // From a flag, or its equal in a library call. `written` is how the user wrote it, if not as "--name".
  void give_flag(const std::string& name, const std::string& text, const std::string& written = "");
  // Replaces any value that was given, and keeps where that came from.
  void give_instead(const std::string& name, const std::string& text);
  // Gives what another run or model recorded: those of `names` that it has, or without names all that are settings
  // here. `whose` starts their origins, as "the run's" does.
  void inherit(const SettingTexts& recorded, const std::string& whose, const std::vector<std::string>& names = {});
  const SettingSpecs& specs() const { return specs_; }
  bool knows(const std::string& name) const { return find(name) != nullptr; }
  // Whether there is such a setting, with this among its choices.
  bool offers(const std::string& name, const std::string& choice) const;
  bool given(const std::string& name) const { return given_.contains(name); }
  bool given_as_flag(const std::string& name) const { return given(name) && given_.at(name).as_flag; }
  // Where its value was given, or else its flag: how a message about it starts.
  std::string origin(const std::string& name) const { return given(name) ? given_.at(name).origin : "--" + name; }
  // As if it had been neither given nor resolved.
  void forget(const std::string& name) {
    given_.erase(name);
    resolved_.erase(name);
  }
  // Gives `other` the given values that it has settings for, and returns the names of the rest.
  std::vector<std::string> pass_to(Settings& other) const;

  // Each returns the given value or else the fallback, and records that as the resolved value.
  bool flag(const std::string& name, bool fallback = false);
  int64_t integer(const std::string& name, int64_t fallback);
  double real(const std::string& name, double fallback);
  std::string text(const std::string& name, const std::string& fallback = "");
  // Of a text with commas between numbers, int64_t or double, each within the setting's limits. Throws InputError.
  template <class Number>
  std::vector<Number> list(const std::string& name, const std::vector<Number>& fallback);
  // Empty if it was not given.
  std::filesystem::path path(const std::string& name);
  // Of a setting that takes several.
  std::vector<std::filesystem::path> paths(const std::string& name);
  // Records what a value such as "auto" came to.
  void resolve_as(const std::string& name, const std::string& text) { resolved_[name] = text; }
  // Takes every given value as resolved.
  void resolve_given();

  // The resolved settings, but for those of one launch: what config.json holds.
  SettingValues resolved() const;
  // The resolved settings that shape the result.
  SettingTexts identity() const;

 private:
  struct Given {
    SettingValue value;
    std::string text, origin;
    bool as_flag = false;
  };

  const SettingSpec* find(const std::string& name) const;
  template <class T>
  T resolve(const std::string& name, T fallback);

  SettingSpecs specs_;
  std::map<std::string, Given> given_;
  std::map<std::string, SettingValue> resolved_;
};

}  // namespace tacit
