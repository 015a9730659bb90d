#include "run/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "engine/error.h"
#include "io/edit_distance.h"
#include "run/hub_name.h"

namespace tacit {
namespace {

using Type = SettingSpec::Type;

bool takes_weights(const std::string& name) { return name == "load" || name == "init" || name == "teacher"; }

template <class T>
T parse_number(const SettingSpec& spec, const std::string& text, const std::string& origin) {
  T value{};
  const char *begin = text.data() + (text.starts_with('+') ? 1 : 0), *end = text.data() + text.size();
  if (std::is_integral_v<T> && text.ends_with(".0")) end -= 2;  // As programs that know only floats write 16.
  const auto [stop, error] = std::from_chars(begin, end, value);
  if (error != std::errc() || stop != end || !(value >= spec.min && value <= spec.max)) {
    const bool bounded = spec.max != SettingSpec().max || value > spec.max;
    throw InputError(fmt::format(
        "{} is \"{}\", and must be {} {}.", origin, text, std::is_integral_v<T> ? "a whole number" : "a number",
        bounded ? fmt::format("from {} to {}", spec.min, spec.max) : fmt::format("of at least {}", spec.min)));
  }
  return value;
}

bool parse_flag(std::string text, const std::string& origin) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  if (text == "true" || text == "yes" || text == "on" || text == "1") return true;
  if (text == "false" || text == "no" || text == "off" || text == "0") return false;
  throw InputError(fmt::format("{} is \"{}\", and must be true or false.", origin, text));
}

SettingValue parse(const SettingSpec& spec, const std::string& text, const std::string& origin) {
  if (spec.type == Type::flag) return parse_flag(text, origin);
  if (spec.type == Type::integer) return parse_number<int64_t>(spec, text, origin);
  if (spec.type == Type::real) return parse_number<double>(spec, text, origin);
  if (text.empty()) throw InputError(fmt::format("{} is empty. Give it a value, or leave it out.", origin));
  if (spec.choices.empty() || std::ranges::count(spec.choices, text) > 0) return text;
  throw InputError(fmt::format("{} is \"{}\", and must be one of {}.", origin, text, fmt::join(spec.choices, ", ")));
}

}  // namespace

SettingSpecs joined(std::initializer_list<SettingSpecs> lists) {
  SettingSpecs all;
  for (const SettingSpecs& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::string to_text(const SettingValue& value) {
  return std::visit([](const auto& typed) { return fmt::format("{}", typed); }, value);
}

const SettingSpec* Settings::find(const std::string& name) const {
  const auto spec = std::ranges::find(specs_, name, &SettingSpec::name);
  return spec == specs_.end() ? nullptr : &*spec;
}

bool Settings::offers(const std::string& name, const std::string& choice) const {
  return knows(name) && std::ranges::count(find(name)->choices, choice) > 0;
}

void Settings::give(const std::string& name, const std::string& text, const std::string& origin) {
  const SettingSpec* spec = find(name);
  if (spec == nullptr) {
    const auto nearest =
        std::ranges::min_element(specs_, {}, [&](const SettingSpec& other) { return edit_distance(name, other.name); });
    throw InputError(fmt::format("{} is not a setting. The nearest is \"{}\".", origin, nearest->name));
  }
  given_.emplace(name, Given{parse(*spec, text, origin), text, origin});
}

void Settings::give_flag(const std::string& name, const std::string& text, const std::string& written) {
  const bool first = !given(name);
  give(name, text, written.empty() ? "--" + name : written);
  given_.at(name).as_flag |= first;
}

void Settings::give_instead(const std::string& name, const std::string& text) {
  const std::string from = origin(name);
  const bool as_flag = given_as_flag(name);
  forget(name);
  as_flag ? give_flag(name, text, from) : give(name, text, from);
}

void Settings::inherit(const SettingTexts& recorded, const std::string& whose, const std::vector<std::string>& names) {
  for (const auto& [name, text] : recorded) {
    const bool wanted = names.empty() ? knows(name) : std::ranges::count(names, name) > 0;
    if (wanted) give(name, text, fmt::format("{} --{}", whose, name));
  }
}

std::vector<std::string> Settings::pass_to(Settings& other) const {
  std::vector<std::string> rest;
  for (const auto& [name, given] : given_) {
    if (other.find(name) != nullptr) {
      given.as_flag ? other.give_flag(name, given.text, given.origin) : other.give(name, given.text, given.origin);
    } else {
      rest.push_back(name);
    }
  }
  return rest;
}

template <class Number>
std::vector<Number> Settings::list(const std::string& name, const std::vector<Number>& fallback) {
  std::vector<Number> numbers = given(name) ? std::vector<Number>() : fallback;
  SettingSpec one = *find(name);
  one.type = std::is_integral_v<Number> ? SettingSpec::Type::integer : SettingSpec::Type::real;
  std::istringstream words(text(name));
  for (std::string word; std::getline(words, word, ',');) {
    numbers.push_back(std::get<Number>(parse(one, word, "a number in " + origin(name))));
  }
  resolve_as(name, fmt::format("{}", fmt::join(numbers, ",")));
  return numbers;
}
template std::vector<int64_t> Settings::list(const std::string&, const std::vector<int64_t>&);
template std::vector<double> Settings::list(const std::string&, const std::vector<double>&);

void Settings::resolve_given() {
  for (const auto& [name, given] : given_) resolved_.emplace(name, given.value);
}

template <class T>
T Settings::resolve(const std::string& name, T fallback) {
  if (const auto given = given_.find(name); given != given_.end()) fallback = std::get<T>(given->second.value);
  resolved_[name] = fallback;
  return fallback;
}

bool Settings::flag(const std::string& name, bool fallback) { return resolve(name, fallback); }
int64_t Settings::integer(const std::string& name, int64_t fallback) { return resolve(name, fallback); }
double Settings::real(const std::string& name, double fallback) { return resolve(name, fallback); }
std::string Settings::text(const std::string& name, const std::string& fallback) { return resolve(name, fallback); }

std::filesystem::path Settings::path(const std::string& name) {
  if (!given(name)) return {};
  const auto resolved = resolved_.find(name);
  const std::string earlier = resolved == resolved_.end() ? "" : to_text(resolved->second);
  std::filesystem::path path = text(name);
  if (takes_weights(name) && is_hub_name(path)) {
    resolved_[name] = is_hub_name(earlier) ? earlier : path.string();  // It keeps the commit that it has come to.
    return to_text(resolved_[name]);
  }
  resolved_[name] = std::filesystem::absolute(path).lexically_normal().string();
  return path;
}

std::vector<std::filesystem::path> Settings::paths(const std::string& name) {
  std::vector<std::filesystem::path> all;
  std::istringstream words(text(name));
  for (std::string word; std::getline(words, word, find(name)->separator());) all.emplace_back(word);
  return all;
}

SettingValues Settings::resolved() const {
  SettingValues object;
  for (const SettingSpec& spec : specs_) {
    const auto value = resolved_.find(spec.name);
    if (value != resolved_.end() && spec.role != SettingSpec::Role::launch) object.emplace_back(*value);
  }
  return object;
}

SettingTexts Settings::identity() const {
  SettingTexts texts;
  for (const auto& [name, value] : resolved()) {
    if (find(name)->role != SettingSpec::Role::result) continue;
    texts[name] = to_text(value);
  }
  return texts;
}

}  // namespace tacit
