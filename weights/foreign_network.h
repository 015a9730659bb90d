// A network that was found among the tensors of another framework's file.
#pragma once

#include <charconv>
#include <string_view>

#include "engine/array.h"
#include "run/settings.h"

namespace tacit {

struct ForeignNetwork {
  struct Tensor {
    std::string name_in_file;
    Array array;  // fp32
  };

  std::map<std::string, Tensor> trunk;   // Under our names, and in our layouts.
  NamedArrays heads;                     // "fc.*" and "pred.*"
  std::string prefix;                    // That the file puts before these names, as in "state_dict.module.encoder_q.".
  std::vector<std::string> left_out;     // Other parts of the network.
  std::vector<std::string> passed_over;  // The prefixes of the file's other networks.
  SettingTexts settings;                 // Of the model that the tensors suggest.
  std::string library;                   // Whose habits stand in for what a ViT's tensors do not tell.
  bool grey = false;                     // Its first convolution had one channel.

  // Lays more "KEY=VALUE,..." over those of a setting.
  void add_to(const std::string& setting, const std::string& options) {
    if (options.empty()) return;
    std::string& text = settings[setting];
    text += (text.empty() ? "" : ",") + options;
  }
};

inline bool mentions(std::string_view name, std::string_view word) { return name.find(word) != std::string_view::npos; }

inline Array in_fp32(Array array) { return array.dtype == DType::f32 ? std::move(array) : array.as(DType::f32); }

// Removes `word` from the start of a name, if it is there.
inline bool take(std::string_view& name, std::string_view word) {
  if (!name.starts_with(word)) return false;
  name.remove_prefix(word.size());
  return true;
}

// The same for a word and the number after it.
inline bool take(std::string_view& name, std::string_view word, int& number) {
  uint16_t digits = 0;
  if (!name.starts_with(word)) return false;
  const auto [end, error] = std::from_chars(name.data() + word.size(), name.data() + name.size(), digits);
  if (error != std::errc()) return false;
  name.remove_prefix(end - name.data());
  number = digits;
  return true;
}

}  // namespace tacit
