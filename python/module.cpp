// tacit._core: the C++ interface, for the package's own use. Whatever may take long runs without the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "tacit/tacit.h"

namespace {

namespace fs = std::filesystem;
namespace nb = nanobind;
namespace kernels = tacit::kernels;

// A file's name need not be UTF-8.
nb::object text_of(const std::string& text) {
  return nb::steal(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
}

nb::list texts_of(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(text_of(text));
  return list;
}

// Values come as paths, for the same reason.
using Texts = std::map<std::string, fs::path>;
tacit::Settings settings_of(const Texts& texts) { return {texts.begin(), texts.end()}; }

template <class T>
nb::object array_of(std::vector<T> values, const std::vector<size_t>& shape) {
  auto* kept = new std::vector<T>(std::move(values));
  const nb::capsule owner(kept, [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  return nb::cast(nb::ndarray<nb::numpy, T>(kept->data(), shape.size(), shape.data(), owner));
}

// While it exits, Python before 3.14 unwinds a daemon thread that asks for the GIL, which would abort the process from
// a destructor. Such a thread waits here for the end instead.
template <class Take>
auto take_gil(const Take& take) noexcept {
  try {
    return take();
  } catch (...) {
    while (true) pause();
  }
}

class GilReleased {
 public:
  GilReleased() = default;
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    take_gil([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

class GilHeld {
 public:
  GilHeld() = default;
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_ = take_gil([] { return PyGILState_Ensure(); });
};

// Lets one call at a time into the library, and the library call back. An exception in Python, such as Ctrl-C's, asks
// it to stop in good order, and is raised once it has.
class Gate {
 public:
  template <class Work>
  auto without_gil(const Work& work) {
    const GilReleased release;
    const std::lock_guard lock(mutex_);
    std::optional<decltype(work())> result;
    try {
      result = work();
    } catch (...) {
      if (!raised_) throw;
    }
    if (raised_) std::rethrow_exception(std::exchange(raised_, {}));
    return std::move(*result);
  }

  template <class Work>
  void with_gil(const Work& work) {
    const GilHeld acquire;
    try {
      work();
    } catch (const nb::python_error&) {
      if (!raised_) raised_ = std::current_exception();
    }
  }

  tacit::Context context() {
    const auto should_stop = [this] {
      with_gil([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
      return raised_ != nullptr;
    };
    return {.on_message = [this](const std::string& line) { with_gil([&] { log("info", line); }); },
            .on_warning = [this](const std::string& line) { with_gil([&] { log("warning", line); }); },
            .should_stop = should_stop};
  }

  static void log(const char* level, const std::string& line) {
    // A handler could not write the surrogates that stand for a file name's stray bytes.
    const nb::object text = nb::steal(PyUnicode_DecodeUTF8(line.data(), std::ssize(line), "backslashreplace"));
    nb::module_::import_("logging").attr("getLogger")("tacit").attr(level)("%s", text);
  }

 private:
  std::mutex mutex_;
  std::exception_ptr raised_;
};

nb::tuple train(const std::string& method, const Texts& settings, const nb::callable& on_step,
                std::optional<int> communicator) {
  Gate gate;
  tacit::Context context = gate.context();
  context.on_step = [&](const tacit::Progress& at) {
    gate.with_gil([&] { on_step(at.step, at.last_step, at.epoch, at.rate, at.metrics); });
  };
  context.on_rank_lost = [&](const std::string& reason) { gate.with_gil([&] { Gate::log("critical", reason); }); };
  const tacit::Result result = gate.without_gil([&] {
    if (communicator) context.world = tacit::World::of(*communicator);
    return tacit::train(method, settings_of(settings), context);
  });
  return nb::make_tuple(result.step, result.loss, result.images_per_s, text_of(result.checkpoint), result.scores,
                        result.verdict);
}

class Encoder {
 public:
  Encoder(const fs::path& weights, const Texts& settings)
      : encoder_(gate_.without_gil(
            [&] { return std::make_unique<tacit::Encoder>(weights, settings_of(settings), gate_.context()); })) {}

  nb::tuple embed(const fs::path& data) {
    return pack(gate_.without_gil([&] { return encoder_->embed(data); }));
  }

  nb::tuple embed_files(const std::vector<fs::path>& files) {
    return pack(gate_.without_gil([&] { return encoder_->embed_files(files); }));
  }

  nb::tuple embed_images(const nb::ndarray<const uint8_t, nb::shape<-1, -1, -1, 3>, nb::c_contig, nb::device::cpu>& x) {
    const tacit::Images images{static_cast<int64_t>(x.shape(0)), static_cast<int>(x.shape(1)),
                               static_cast<int>(x.shape(2)), std::span(x.data(), x.size())};
    return pack(gate_.without_gil([&] { return encoder_->embed_images(images); }));
  }

 private:
  static nb::tuple pack(tacit::Features features) {
    const std::vector<size_t> shape{features.names.size(), static_cast<size_t>(features.width)};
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

// What becomes any pointer.
struct Address {
  uintptr_t value;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(value);  // NOLINT(performance-no-int-to-ptr)
  }
};

Address field_of(uintptr_t address) { return {address}; }
template <class T>
T field_of(T number) {
  return number;
}

// name(device, the op's members in their order...), with arrays as addresses.
template <class Op, class... Members>
void bind_kernel(nb::module_& module, const char* name) {
  module.def(
      name, [](const kernels::Device& device, Members... members) { kernels::run(Op{field_of(members)...}, device); },
      nb::call_guard<GilReleased>());
}

void bind_kernels(nb::module_& module) {
  nb::class_<kernels::Device>(module, "Device")
      .def("__init__", [](kernels::Device* device, int gpu, uintptr_t stream, int threads) {
        new (device) kernels::Device{gpu, Address{stream}, threads};
      });
  nb::enum_<kernels::Precision>(module, "Precision")
      .value("fp32", kernels::Precision::fp32)
      .value("bf16", kernels::Precision::bf16)
      .value("fp16", kernels::Precision::fp16);
  module.def("info_nce_scratch_bytes",
             [](const kernels::Device& device, int64_t rows, int64_t width, int64_t keys, kernels::Precision queue) {
               return scratch_bytes(kernels::InfoNce{rows, width, keys, 1, nullptr, nullptr, nullptr, queue}, device);
             });
  using N = int64_t;
  using A = uintptr_t;
  bind_kernel<kernels::L2Normalize, N, N, A, A, A>(module, "l2_normalize");
  bind_kernel<kernels::L2NormalizeBackward, N, N, A, A, A, A>(module, "l2_normalize_backward");
  bind_kernel<kernels::InfoNce, N, N, N, double, A, A, A, kernels::Precision, A, A, A, A>(module, "info_nce");
  bind_kernel<kernels::SoftAssign, N, N, N, double, double, A, A, A, A, A>(module, "soft_assign");
  bind_kernel<kernels::SoftAssignBackward, N, N, N, double, double, A, A, A, A, A, A>(module, "soft_assign_backward");
  bind_kernel<kernels::Sharpen, N, N, double, A, A>(module, "sharpen");
  bind_kernel<kernels::SharpenBackward, N, N, double, A, A, A, A>(module, "sharpen_backward");
  bind_kernel<kernels::CrossEntropy, N, N, A, A, A>(module, "cross_entropy");
  bind_kernel<kernels::CrossEntropyBackward, N, N, A, A, A, A>(module, "cross_entropy_backward");
}

template <class Error>
void translate(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(static_cast<PyObject*>(type), text_of(error.what()).ptr());
  }
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  nb::set_leak_warnings(false);
  PyObject* input_error =
      PyErr_NewExceptionWithDoc("tacit.InputError", "Bad settings or data.", PyExc_ValueError, nullptr);
  module.attr("InputError") = nb::handle(input_error);
  nb::register_exception_translator(translate<tacit::InputError>, input_error);
  PyObject* out_of_memory = PyErr_NewExceptionWithDoc("tacit.OutOfMemory", "The work was refused, as it would not fit.",
                                                      input_error, nullptr);
  module.attr("OutOfMemory") = nb::handle(out_of_memory);
  nb::register_exception_translator(translate<tacit::OutOfMemory>, out_of_memory);  // The later is tried first.

  module.def("version", tacit::version);
  module.def("methods", tacit::methods);
  module.def("train", train, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<Encoder>(module, "Encoder")
      .def(nb::init<const fs::path&, const Texts&>())
      .def("embed", &Encoder::embed)
      .def("embed_files", &Encoder::embed_files)
      .def("embed_images", &Encoder::embed_images);
  nb::class_<Loader>(module, "Loader")
      .def(nb::init<const fs::path&, int64_t, const std::vector<std::map<std::string, double>>&, uint64_t, int64_t, int,
                    int, int, int64_t>())
      .def("steps_per_epoch", &Loader::steps_per_epoch)
      .def("classes", &Loader::classes)
      .def("next", &Loader::next);
  bind_kernels(module);
}
