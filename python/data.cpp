// The encoder and the loader.
#include <map>

#include "python/bindings.h"
#include "python/gate.h"

namespace tacit::python {
namespace {

nb::tuple tuple_of(const tacit::RecordedInput& input) { return nb::make_tuple(input.bands, input.has_range); }

class Encoder {
 public:
  Encoder(const fs::path& weights, const Texts& settings)
      : encoder_(gate_.without_gil(
            [&] { return std::make_unique<tacit::Encoder>(weights, settings_of(settings), gate_.context()); })) {}

  nb::tuple embed(const fs::path& data) {
    return pack(gate_.without_gil([&] { return encoder_->embed(data); }));
  }

  nb::tuple embed_list(const ListedImages& images) {
    const tacit::ImageList list = list_of(images);
    return pack(gate_.without_gil([&] { return encoder_->embed_list(list); }));
  }

  nb::tuple embed_images(const PixelArray& x) {
    const tacit::Images images = images_of(x);
    return pack(gate_.without_gil([&] { return encoder_->embed_images(images); }));
  }

  nb::tuple recorded_input() const { return tuple_of(encoder_->recorded_input()); }

 private:
  nb::tuple pack(tacit::Features features) const {
    std::vector<size_t> shape{features.names.size()};
    for (const int64_t size : encoder_->shape()) shape.push_back(size);
    return nb::make_tuple(array_of(std::move(features.values), shape), texts_of(features.names));
  }

  Gate gate_;
  std::unique_ptr<tacit::Encoder> encoder_;
};

tacit::View view_of(const std::map<std::string, double>& view) {
  return {.height = static_cast<int>(view.at("height")),
          .width = static_cast<int>(view.at("width")),
          .min_area = view.at("min_area"),
          .max_area = view.at("max_area"),
          .flip = view.at("flip"),
          .jitter = view.at("jitter"),
          .grey = view.at("grey"),
          .blur = view.at("blur"),
          .solarize = view.at("solarize"),
          .brightness = view.at("brightness"),
          .contrast = view.at("contrast"),
          .saturation = view.at("saturation"),
          .hue = view.at("hue")};
}

class Loader {
 public:
  Loader(const fs::path& data, int64_t batch, const std::vector<std::map<std::string, double>>& views, uint64_t seed,
         int64_t first_step, int rank, int ranks, int threads, int64_t cache_mib) {
    tacit::LoaderSettings settings{batch, {}, seed, first_step, rank, ranks, threads, cache_mib};
    settings.on_warning = gate_.context().on_warning;
    for (const auto& view : views) settings.views.push_back(view_of(view));
    loader_ = gate_.without_gil([&] { return std::make_unique<tacit::Loader>(data, settings); });
  }

  int64_t steps_per_epoch() const { return loader_->steps_per_epoch(); }
  nb::list classes() const { return texts_of(loader_->classes()); }

  // Copies, as Python may keep them for longer than the loader does.
  nb::tuple next() {
    std::vector<std::vector<uint8_t>> pixels;
    tacit::Batch batch = gate_.without_gil([&] {
      const tacit::Batch& made = loader_->next();
      for (const tacit::Images& view : made.views) pixels.emplace_back(view.pixels.begin(), view.pixels.end());
      return made;
    });
    const size_t rows = batch.indices.size();
    nb::list views;
    for (size_t i = 0; i < pixels.size(); ++i) {
      const size_t height = batch.views[i].height, width = batch.views[i].width;
      views.append(array_of(std::move(pixels[i]), {rows, height, width, 3}));
    }
    return nb::make_tuple(views, array_of(std::vector<int64_t>(batch.labels.begin(), batch.labels.end()), {rows}),
                          array_of(std::move(batch.indices), {rows}));
  }

 private:
  Gate gate_;
  std::unique_ptr<tacit::Loader> loader_;
};

}  // namespace

void bind_data(nb::module_& module) {
  module.def("recorded_input", [](const fs::path& weights) {
    return tuple_of(Gate().without_gil([&] { return tacit::recorded_input(weights); }));
  });
  nb::class_<Encoder>(module, "Encoder")
      .def(nb::init<const fs::path&, const Texts&>())
      .def("recorded_input", &Encoder::recorded_input)
      .def("embed", &Encoder::embed)
      .def("embed_list", &Encoder::embed_list)
      .def("embed_images", &Encoder::embed_images);
  nb::class_<Loader>(module, "Loader")
      .def(nb::init<const fs::path&, int64_t, const std::vector<std::map<std::string, double>>&, uint64_t, int64_t, int,
                    int, int, int64_t>())
      .def("steps_per_epoch", &Loader::steps_per_epoch)
      .def("classes", &Loader::classes)
      .def("next", &Loader::next);
}

}  // namespace tacit::python
