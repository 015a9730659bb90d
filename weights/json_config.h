// One object of a model folder's JSON, whose keys are each honoured or refused by name.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "data/image.h"

namespace tacit {

// A key whose value is null is absent. Everything throws InputError, naming the file and the key.
class JsonConfig {
 public:
  // Empty if there is no such file.
  explicit JsonConfig(const std::filesystem::path& path);
  // Empty if the key holds no object.
  JsonConfig within(const std::string& key) const;

  const nlohmann::json& object() const { return object_; }
  bool empty() const { return object_.empty(); }
  bool has(const std::string& key) const { return object_.contains(key) && !object_[key].is_null(); }

  std::string text(const std::string& key, const std::string& fallback = "") const;
  bool flag(const std::string& key, bool fallback) const;
  double number(const std::string& key, double fallback, double least, double most) const;
  // Of N, [H, W], [3, H, W], or an object with "height" and "width".
  std::optional<ImageSize> size(const std::string& key) const;

  // `reason` ends the sentence, and gives the remedy.
  [[noreturn]] void refuse(const std::string& key, std::string_view reason) const;
  // Refuses any other value.
  void require(const std::string& key, const nlohmann::json& usual, std::string_view reason) const;

 private:
  JsonConfig(std::string file, nlohmann::json object) : file_(std::move(file)), object_(std::move(object)) {}

  std::string file_;
  nlohmann::json object_;
};

}  // namespace tacit
