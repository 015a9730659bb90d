// Images in, features out.
#pragma once

#include "tacit/loader.h"

namespace tacit::v2 {

struct Features {
  int64_t rows = 0, width = 0;
  std::vector<float> values;       // [rows, width], not normalised.
  std::vector<std::string> names;  // Each row's image.
};

// What a model has recorded of the images that it was trained on.
struct RecordedInput {
  int bands = 0;           // That each has. 0 for grey or RGB pictures.
  bool has_range = false;  // By which samples of over 8 bits are scaled.
};
// `weights` is anything that --load accepts.
TACIT_API RecordedInput recorded_input(const std::filesystem::path& weights);

// What `tacit embed` computes. It runs on this process alone, whatever the context's world.
// Where neither the model nor the settings give a range, that of the first deep images serves for all later ones.
class TACIT_API Encoder {
 public:
  // `weights` is anything that --load accepts. The settings are those of `tacit embed`, such as "device".
  explicit Encoder(const std::filesystem::path& weights, const Settings& settings = {}, const Context& context = {});
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder();

  // Of one row of `Features`: {width}, or where "features" is "patches", a ViT's {rows, columns, channels}.
  std::vector<int64_t> shape() const;
  RecordedInput recorded_input() const;

  // Anything that --data accepts. Unreadable images are left out, with a warning.
  Features embed(const std::filesystem::path& data);
  // A row for each, in order. An unreadable one throws InputError.
  Features embed_files(const std::vector<std::filesystem::path>& files);
  // Of any size: they are resized and cropped as files are.
  Features embed_images(const Images& images);
  // The same for a mix of both.
  Features embed_list(const ImageList& images);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tacit::v2
