// Between Python's values and the library's.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tacit/tacit.h"

namespace tacit::python {

namespace fs = std::filesystem;
namespace nb = nanobind;

// A file's name need not be UTF-8.
inline nb::object text_of(const std::string& text) {
  return nb::steal(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
}

inline nb::list texts_of(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(text_of(text));
  return list;
}

// Values come as paths, for the same reason.
using Texts = std::map<std::string, fs::path>;
inline tacit::Settings settings_of(const Texts& texts) { return {texts.begin(), texts.end()}; }

template <class T>
nb::object array_of(std::vector<T> values, const std::vector<size_t>& shape) {
  auto* kept = new std::vector<T>(std::move(values));
  const nb::capsule owner(kept, [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  return nb::cast(nb::ndarray<nb::numpy, T>(kept->data(), shape.size(), shape.data(), owner));
}

using PixelArray = nb::ndarray<nb::ro, nb::ndim<4>, nb::c_contig, nb::device::cpu>;
using ListedImages = std::vector<std::variant<fs::path, PixelArray>>;

inline tacit::Samples samples_of(const PixelArray& x) {
  // In the order of tacit::Samples.
  const std::array types{nb::dtype<uint8_t>(), nb::dtype<uint16_t>(), nb::dtype<uint32_t>(), nb::dtype<int8_t>(),
                         nb::dtype<int16_t>(), nb::dtype<int32_t>(),  nb::dtype<float>(),    nb::dtype<double>()};
  const auto* found = std::ranges::find(types, x.dtype());
  if (found == types.end()) throw nb::type_error("images must be integers of up to 32 bits, or floats.");
  return static_cast<tacit::Samples>(found - types.begin());
}

// The result borrows the arrays' memory.
inline tacit::Images images_of(const PixelArray& x) {
  return {static_cast<int64_t>(x.shape(0)), static_cast<int>(x.shape(1)),
          static_cast<int>(x.shape(2)),     std::span(static_cast<const uint8_t*>(x.data()), x.nbytes()),
          static_cast<int>(x.shape(3)),     samples_of(x)};
}

inline tacit::ImageList list_of(const ListedImages& images) {
  tacit::ImageList list;
  for (const auto& image : images) {
    const auto* file = std::get_if<fs::path>(&image);
    file != nullptr ? list.emplace_back(*file) : list.emplace_back(images_of(std::get<PixelArray>(image)));
  }
  return list;
}

}  // namespace tacit::python
