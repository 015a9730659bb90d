#include "run/config_file.h"

#include <fmt/core.h>
#include <unistd.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "engine/error.h"
#include "io/input_file.h"
#include "io/json.h"
#include "io/output_file.h"

namespace tacit {
namespace {

// Mends what looks right in an editor and is not YAML: lines that end in CR alone, and a no-break space after a colon.
std::string tidied(std::string text) {
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  for (size_t at = 0; (at = text.find(":\u00a0", at)) != std::string::npos;) text.replace(at, 3, ": ");
  return text;
}

// Follows the parser through a file, and throws at what must not be loaded.
class Inspector final : public YAML::EventHandler {
 public:
  explicit Inspector(std::string file) : file_(std::move(file)) {}

  // At a stray comma, yaml-cpp starts empty documents for ever.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(document_start_, mark.pos) == mark.pos) throw YAML::ParserException(mark, "a stray comma");
    ++documents_;
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {
    see(mark, 0);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                       YAML::EmitterStyle::value /*style*/) override {
    see(mark, 1);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    see(mark, 1);
  }
  void OnSequenceEnd() override { --depth_; }
  void OnMapEnd() override { --depth_; }

 private:
  void see(const YAML::Mark& mark, int deeper) {
    const auto refuse = [&](const std::string& why) {
      throw InputError(fmt::format("{}, line {}: {}.", file_, mark.line + 1, why));
    };
    if (documents_ > 1) refuse("a second document starts here. Keep one");
    depth_ += deeper;
    if (depth_ > deepest_nesting)
      refuse(fmt::format("it is nested more than {} deep, which is the limit", deepest_nesting));
  }

  std::string file_;
  int document_start_ = -1, documents_ = 0, depth_ = 0;
};

YAML::Node parse(const std::filesystem::path& path) {
  if (access(path.c_str(), R_OK) != 0 || std::filesystem::is_directory(path)) {
    throw InputError(fmt::format("the config file {} cannot be read. Check the path.", path.string()));
  }
  try {
    const std::string text = tidied(read_text_within(path, most_settings_bytes));
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (Inspector inspector(path); parser.HandleNextDocument(inspector);) {
    }
    return YAML::Load(text);
  } catch (const YAML::Exception& error) {
    throw InputError(
        fmt::format("{}, line {}: {}. It must be YAML or JSON.", path.string(), error.mark.line + 1, error.msg));
  }
}

YAML::Node parse_mapping(const std::filesystem::path& path) {
  const YAML::Node root = parse(path);
  if (root.IsNull()) throw InputError(fmt::format("{} holds no settings. Check the path.", path.string()));
  if (!root.IsMap()) {
    throw InputError(fmt::format("{}, line {}: expected settings such as \"batch: 256\", one to a line.", path.string(),
                                 root.Mark().line + 1));
  }
  return root;
}

std::string origin_of(const std::filesystem::path& path, const YAML::Node& key, const std::string& name) {
  return fmt::format("{}, line {}: {}", path.string(), key.Mark().line + 1, name);
}

}  // namespace

void read_config_file(const std::filesystem::path& path, Settings& settings) {
  std::set<std::string> seen;
  for (const auto& entry : parse_mapping(path)) {
    std::string name = entry.first.Scalar();
    const std::string origin = origin_of(path, entry.first, name);
    std::ranges::replace(name, '_', '-');
    if (!seen.insert(name).second) throw InputError(origin + " is set a second time. Keep one.");
    if (!entry.second.IsScalar()) throw InputError(origin + " must have one value.");
    settings.give(name, entry.second.Scalar(), origin);
  }
}

std::optional<Settings> settings_in_config(const std::filesystem::path& path, SettingSpecs specs) try {
  Settings settings(std::move(specs));
  read_config_file(path, settings);
  settings.resolve_given();
  return settings;
} catch (const InputError&) {
  return std::nullopt;
}

void write_config_file(const std::filesystem::path& path, const SettingValues& settings) {
  Json object = Json::object();
  for (const auto& setting : settings) {
    std::visit([&](const auto& value) { object[setting.first] = value; }, setting.second);
  }
  AtomicFile file(path);
  file.write(json_text(object, 2) + "\n");
  file.commit();
}

std::vector<ConfigEntry> read_config_sections(const std::filesystem::path& path) {
  std::vector<ConfigEntry> entries;
  const auto add = [&](const std::string& key, const YAML::Node& name, const YAML::Node& value) {
    const std::string origin = origin_of(path, name, key);
    if (std::ranges::count(entries, key, &ConfigEntry::key) > 0) {
      throw InputError(origin + " is set a second time. Keep one.");
    }
    if (!value.IsScalar() && !value.IsNull()) throw InputError(origin + " must have one value.");
    entries.push_back({key, value.IsNull() ? std::nullopt : std::optional(value.Scalar()), origin});
  };
  for (const auto& section : parse_mapping(path)) {
    if (section.second.IsMap()) {
      for (const auto& entry : section.second) {
        add(section.first.Scalar() + "." + entry.first.Scalar(), entry.first, entry.second);
      }
    } else if (!section.second.IsNull()) {
      add(section.first.Scalar(), section.first, section.second);
    }
  }
  return entries;
}

}  // namespace tacit
