// One object of a model folder's JSON, whose keys are each honoured or refused by name.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "weights/model_config.h"

namespace tacit {

// A key whose value is null is absent. Everything throws InputError, naming the file and the key.
class JsonConfig {
 public:
  // Empty if there is no such file.
  explicit JsonConfig(const std::filesystem::path& path);
  static JsonConfig of_text(std::string_view text, const std::string& file);
  // Empty if the key holds no object.
  JsonConfig within(const std::string& key) const;

  const nlohmann::json& object() const { return object_; }
  bool empty() const { return object_.empty(); }
  bool has(const std::string& key) const { return object_.contains(key) && !object_[key].is_null(); }

  std::string text(const std::string& key, const std::string& fallback = "") const;
  bool flag(const std::string& key, bool fallback) const;
  double number(const std::string& key, double fallback, double least, double most) const;
  // Of N, [H, W], [C, H, W], or an object with "height" and "width".
  std::optional<ImageSize> size(const std::string& key) const;
  // ",OURS=NUMBER" for --arch-options, or nothing without the key.
  std::string option(const std::string& key, std::string_view ours, double least, double most) const;

  // `FILE has "KEY": VALUE`
  std::string quote(const std::string& key) const;
  // `reason` ends the sentence, and gives the remedy.
  [[noreturn]] void refuse(const std::string& key, std::string_view reason) const;
  // Refuses any other value.
  void require(const std::string& key, const nlohmann::json& usual, std::string_view reason) const;
  // Requires the value of each key of `usual`, and gives the other keys.
  JsonConfig without(const nlohmann::json& usual, std::string_view reason) const;

  // Each list has keys with spaces between. A key that starts with "_" is a library's note to itself.
  using KeyLists = std::initializer_list<std::string_view>;
  std::vector<std::string> unknown_keys(KeyLists known) const;
  void require_known(KeyLists known) const;

 private:
  JsonConfig(std::string file, nlohmann::json object) : file_(std::move(file)), object_(std::move(object)) {}

  std::string file_;
  nlohmann::json object_;
};

inline constexpr std::string_view not_a_plain_resnet = "which tacit's ResNet does not compute. Use a plain one.";
inline constexpr std::string_view not_a_plain_vit =
    "which tacit's ViT does not compute. Use a plain ViT, DeiT, DINO or DINOv2.";
inline constexpr std::string_view not_a_known_model =
    "an architecture that tacit lacks. Use a plain ResNet, or a plain ViT, DeiT, DINO or DINOv2.";

// Records the images' channels, if `key` states them.
void read_channels(ModelConfig& model, const JsonConfig& config, const std::string& key);

}  // namespace tacit
