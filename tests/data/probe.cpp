// The data layer as C functions, for probe.py. Each leaves its result, or its error's message, for `probe_result`.
#include <functional>
#include <sstream>

#include "data/decoder.h"
#include "data/loader.h"
#include "data/pixel_range.h"
#include "data/sources/image_list.h"
#include "kernels/cpu/views.h"

namespace {

using namespace tacit;

std::string result;
Decoder decoder;  // Shared, as a worker's is: no file may affect the next.

// The result's length, or -1 minus the message's.
int64_t answer(const std::function<void(std::ostream&)>& write) {
  try {
    std::ostringstream out;
    write(out);
    result = out.str();
    return std::ssize(result);
  } catch (const std::exception& error) {
    result = error.what();
    return -1 - std::ssize(result);
  }
}

void put(std::ostream& out, const void* bytes, int64_t count) { out.write(static_cast<const char*>(bytes), count); }

// MoCo v2's, or else a centre crop of the given fraction.
ViewRecipe recipe_of(int height, int width, double center_fraction) {
  if (center_fraction > 0) return {{height, width}, CenterCrop{center_fraction}};
  return moco_v2_view({height, width});
}

// A file, or bare pixels if it has a size.
struct ProbeImage {
  const uint8_t* data;
  int64_t bytes;
  ImageSize bare_size;
  StoredBands bare_bands;

  StoredImage stored() const {
    return {.bytes = {data, data + bytes}, .bare_size = bare_size, .bare_bands = bare_bands};
  }
};

struct ProbeFormat {
  const int* bands;
  const PixelRange* ranges;
  int band_count, range_count, stored_bands;

  PixelFormat format() const { return {{bands, bands + band_count}, stored_bands, {ranges, ranges + range_count}}; }
};

}  // namespace

extern "C" {

const char* probe_result() { return result.data(); }

// The size, then the pixels. `region` may be null.
int64_t probe_decode(const ProbeImage* image, const ProbeFormat* format, int reduction, const Box* region) {
  return answer([&](std::ostream& out) {
    Decoder own(format->format());
    Decoder& used = format->format() == PixelFormat{} ? decoder : own;
    used.open(image->stored());
    const Pixels pixels = region != nullptr ? used.decode(reduction, *region) : used.decode(reduction);
    put(out, &pixels.size, sizeof pixels.size);
    for (int y = 0; y < pixels.size.height; ++y) put(out, pixels.at(y, 0), pixels.pixel_bytes * pixels.size.width);
  });
}

// The image's StoredBands.
int64_t probe_bands(const ProbeImage* image, bool verify) {
  return answer([&](std::ostream& out) {
    decoder.open(image->stored());
    const StoredBands bands = decoder.bands();
    if (verify) decoder.verify();
    put(out, &bands, sizeof bands);
  });
}

// The PixelRanges of a folder, or of bare images if that is null.
int64_t probe_ranges(const char* data, const ProbeImage* images, int count, const ProbeFormat* format, int threads) {
  return answer([&](std::ostream& out) {
    std::vector<ListedImage> listed;
    for (const ProbeImage& image : std::span(images, count)) {
      listed.emplace_back(BareImage{image.bare_size, image.stored().bytes, image.bare_bands});
    }
    const DatasetPtr dataset =
        data != nullptr ? open_dataset(data).train : open_image_list(listed, "images", default_max_megapixels);
    for (const PixelRange& range : find_ranges(*dataset, format->format().bands, threads)) {
      for (const double end : {range.low, range.high}) put(out, &end, sizeof end);
    }
  });
}

int64_t probe_render(const ViewPlan* plan, const uint8_t* pixels, int height, int width) {
  return answer([&](std::ostream& out) {
    std::vector<uint8_t> view(ImageSize{height, width}.rgb_bytes()), scratch(cpu::view_scratch_bytes(height, width));
    cpu::render_view(*plan, pixels, height, width, view.data(), scratch.data());
    put(out, view.data(), std::ssize(view));
  });
}

// The source and the plan of `count` DrawnViews, of MoCo v2's recipe.
int64_t probe_draw(int height, int width, int count) {
  return answer([&](std::ostream& out) {
    for (int i = 0; i < count; ++i) {
      Random random(0, "views", 0, i);
      const DrawnView view = draw_view(recipe_of(224, 224, 0), {height, width}, 1, random);
      put(out, &view.source, sizeof view.source);
      put(out, &view.plan, sizeof view.plan);
    }
  });
}

// Lines of a kind, a name and a value, with tabs between.
int64_t probe_open(const char* data, const char* val) {
  return answer([&](std::ostream& out) {
    const Splits splits = open_dataset(data, val);
    out << "fingerprint\t" << splits.train->fingerprint() << "\t\n";
    for (const std::string& note : splits.notes) out << "note\t" << note << "\t\n";
    for (const std::string& name : splits.train->classes()) out << "class\t" << name << "\t\n";
    for (const auto& [kind, dataset] : {std::pair("train", splits.train), std::pair("val", splits.val)}) {
      for (int64_t i = 0; dataset && i < dataset->size(); ++i) {
        const int label = dataset->label(i);
        out << kind << '\t' << dataset->name(i) << '\t' << (label < 0 ? "" : dataset->classes()[label]) << '\n';
      }
    }
  });
}

// The first batch: a training one of MoCo v2's views, or else the images' centres in order.
int64_t probe_batch(const char* data, int batch, int height, int width, double center_fraction) {
  return answer([&](std::ostream& out) {
    Loader loader(
        open_dataset(data).train,
        {.views = {recipe_of(height, width, center_fraction)}, .batch = batch, .training = center_fraction == 0});
    const auto views = loader.next().views[0];
    put(out, views.data(), std::ssize(views));
  });
}
}
