#include "tacit/encoder.h"

#include <fmt/core.h>

#include "api/host.h"
#include "evaluate/embedder.h"
#include "weights/pixel_choice.h"

namespace tacit::v2 {
namespace {

tacit::Settings encoder_settings(const std::filesystem::path& weights, Settings given) {
  const SettingSpecs specs =
      joined({embedder_settings(FrozenEncoder::Tokens::patches), device_settings(), loader_settings()});
  require_argument(given.emplace("load", weights).second, "load", "is not a setting here: the weights come first");
  return settings_from(specs, given);
}

RecordedInput input_of(const ModelSpec& model) { return {model.pixels.stored_bands, !model.pixels.ranges.empty()}; }

Context on_this_process(Context context) {
  context.world = {};
  return context;
}

}  // namespace

RecordedInput recorded_input(const std::filesystem::path& weights) {
  Observer silence;
  return input_of(load_weights(weights, "--load", silence).model);
}

struct Encoder::Impl {
  Impl(tacit::Settings given, const Context& context)
      : settings(std::move(given)), host(on_this_process(context)), session(settings, host.world(), host) {
    Checkpoint weights = load_weights(settings.path("load"), "--load", host);
    recorded = weights.model;
    tacit::Settings of_any_images = settings;
    if (awaits_bands) {  // These wait for the images that they speak of.
      for (const char* name : {"bands", "pixel-range", "pixel-statistics"}) of_any_images.forget(name);
    }
    embedder.emplace(session, of_any_images, std::move(weights));
    shape = embedder->shape();
  }

  // Images of another kind than the last need another network, which is seldom: so no copy of the weights is kept.
  void fit_to(const std::vector<std::shared_ptr<const Dataset>>& sets) {
    tacit::Settings own = settings;
    const bool deep = std::ranges::any_of(sets, [](const auto& set) { return set->band_census().any_deep; });
    if (deep && !first_ranges.empty()) own.give("pixel-range", ranges_text(first_ranges), "the first images' range");
    const PixelFormat wanted = fitted_to_images(recorded, own, sets).pixels;
    if (first_ranges.empty()) first_ranges = wanted.ranges;
    if (embedder && wanted == embedder->model().pixels && !awaits_bands) {
      return check_pixels(embedder->model(), own, sets, host);
    }
    Observer silence;
    Checkpoint weights = load_weights(settings.path("load"), "--load", silence);
    program.reset();
    awaits_bands = false;
    embedder.emplace(session, own, std::move(weights), sets);
  }

  double max_megapixels() { return settings.real("max-megapixels", default_max_megapixels); }

  enum class Unreadable : bool { skip, refuse };

  Features embed(const std::vector<std::shared_ptr<const Dataset>>& sets, Unreadable unreadable) {
    session.loader.on_unreadable = [this, unreadable](const std::string& name, const std::string& reason) {
      if (unreadable == Unreadable::refuse) throw InputError(fmt::format("{} cannot be read: {}.", name, reason));
      host.warn(fmt::format("skipping {}: {}", name, reason));
    };
    fit_to(sets);
    Features all;
    for (const auto& images : sets) {
      FeatureExtractor extractor = embedder->extractor(images, std::move(program));
      program = extractor.program();
      extractor.run([&](const tacit::Features& batch) {
        all.rows += batch.rows();
        all.width = batch.width;
        all.values.insert(all.values.end(), batch.values.begin(), batch.values.end());
        for (const int64_t index : batch.indices) all.names.push_back(images->name(index));
      });
    }
    return all;
  }

  tacit::Settings settings;
  Host host;
  Session session;
  ModelSpec recorded;
  bool awaits_bands = settings.given("bands");
  Shape shape;
  std::vector<PixelRange> first_ranges;
  std::optional<Embedder> embedder;
  std::shared_ptr<Program> program;  // Of the last call, with its packed weights, for the next of the same batch.
};

Encoder::Encoder(const std::filesystem::path& weights, const Settings& settings, const Context& context)
    : impl_(std::make_unique<Impl>(encoder_settings(weights, settings), context)) {}

Encoder::~Encoder() = default;

std::vector<int64_t> Encoder::shape() const { return impl_->shape; }

RecordedInput Encoder::recorded_input() const { return input_of(impl_->recorded); }

Features Encoder::embed(const std::filesystem::path& data) {
  const Splits splits = open_every_image(data, data_options(impl_->settings));
  for (const std::string& note : splits.notes) impl_->host.note(note);
  return impl_->embed(splits.sets(), Impl::Unreadable::skip);
}

Features Encoder::embed_files(const std::vector<std::filesystem::path>& files) {
  require_argument(!files.empty(), "files", "must name an image or more");
  return embed_list({files.begin(), files.end()});
}

Features Encoder::embed_list(const ImageList& images) {
  return impl_->embed({open_image_list(listed_images(images, "images"), "images", impl_->max_megapixels())},
                      Impl::Unreadable::refuse);
}

Features Encoder::embed_images(const Images& images) {
  require_images(images, "images");
  if (!is_rgb(images)) return embed_list({images});
  return impl_->embed({make_dataset({images.height, images.width}, {images.pixels.begin(), images.pixels.end()})},
                      Impl::Unreadable::refuse);
}

}  // namespace tacit::v2
