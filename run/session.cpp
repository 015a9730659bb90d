#include "run/session.h"

#include <fmt/core.h>
#include <unistd.h>

#include <charconv>
#include <map>
#include <set>
#include <sstream>

#include "dist/cores.h"
#include "dist/together.h"
#include "engine/cpu/cpu_backend.h"
#include "engine/devices.h"
#include "engine/host_memory.h"
#include "engine/reference/reference_backend.h"

namespace tacit {
namespace {

using enum SettingSpec::Type;
using enum SettingSpec::Role;

// "cuda" gives -1, and "cuda:2" gives 2.
int gpu_index(const std::string& device) {
  if (device == "cuda") return -1;
  int index = -1;
  const char* end = device.data() + device.size();
  if (!device.starts_with("cuda:") || std::from_chars(device.data() + 5, end, index).ptr != end || index < 0) {
    throw InputError(fmt::format("--device is \"{}\", and must be auto, cpu, cuda, cuda:N or reference.", device));
  }
  return index;
}

// A driver with no device node, as in a container that was given no GPU, does not count.
bool machine_has_gpu() { return access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0; }

std::unique_ptr<Backend> open_gpu(const std::string& device, BackendOptions options, Communicator& world,
                                  void* stream) {
  together(world, [&] {
    options.device = gpu_index(device);
    require_cuda_module();
  });
  try {
    return load_cuda_backend(world, options, stream);
  } catch (const BadGpuSetting& error) {
    throw Shared<BadGpuSetting>(error.what());
  } catch (const InputError& error) {
    throw Shared<InputError>(error.what());
  }
}

std::unique_ptr<Backend> open_backend(const std::string& device, const BackendOptions& options, Communicator& world,
                                      Observer& observer) {
  if (device == "reference") return make_reference_backend(world);
  if (device != "cpu" && device != "auto") return open_gpu(device, options, world, observer.cuda_stream());
  if (device == "auto" && on_all_ranks(world, machine_has_gpu())) {
    try {
      return open_gpu("cuda", options, world, observer.cuda_stream());
    } catch (const BadGpuSetting&) {
      throw;
    } catch (const InputError& error) {
      observer.note(fmt::format("Running on the CPU, as the GPU cannot be used: {}", error.what()));
    }
  }
  return make_cpu_backend(world, options);
}

DType precision_named(const std::string& name, const Backend& backend) {
  for (const DType precision : {DType::f32, DType::bf16, DType::f16}) {
    if (name == name_of(precision) && backend.supports(precision)) return precision;
  }
  if (name == "tf32" && backend.asynchronous()) return DType::f32;
  if (name == "int8" && backend.has_cpu_kernels()) return DType::bf16;
  if (name == "auto") return backend.best_precision();
  throw InputError(fmt::format("--precision {} is not available on {} ({}). Use --precision {}.", name, backend.name(),
                               backend.description(), name_of(backend.best_precision())));
}

std::map<std::string, bool Speedups::*> speedups_by_name() {
  return {{"merged-sums", &Speedups::merged_sums},       {"paired-norms", &Speedups::paired_norms},
          {"early-pooling", &Speedups::early_pooling},   {"joint-widening", &Speedups::joint_widening},
          {"second-stream", &Speedups::second_stream},   {"late-buckets", &Speedups::late_buckets},
          {"pinned-batches", &Speedups::pinned_batches}, {"read-ahead", &Speedups::read_ahead},
          {"shared-cache", &Speedups::shared_cache},     {"product-biases", &Speedups::product_biases}};
}

std::string speedup_names() {
  std::string names;
  for (const auto& [name, member] : speedups_by_name()) names += (names.empty() ? "" : ", ") + name;
  return names;
}

}  // namespace

SettingSpec without_setting() {
  return {"without", text, execution, "Speed-ups to turn off, with commas between: " + speedup_names()};
}

Speedups speedups_of(Settings& settings) {
  Speedups speedups;
  if (!settings.given("without")) return speedups;
  const auto known = speedups_by_name();
  std::istringstream names(settings.text("without"));
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    if (!known.contains(name)) {
      throw InputError(fmt::format("{} has \"{}\", and takes {}.", settings.origin("without"), name, speedup_names()));
    }
    speedups.*known.at(name) = false;
  }
  return speedups;
}

SettingSpecs device_settings() {
  return {
      {"device", text, execution, "auto, cpu, cuda, cuda:N, or reference (slow, in double precision)"},
      {.name = "precision",
       .type = text,
       .role = execution,
       .help = "Of activations; auto is the device's fastest, and int8 is for inference on a CPU",
       .choices = {"auto", "fp32", "tf32", "bf16", "fp16", "int8"}},
      {"threads", integer, execution, "Compute threads for each rank; default: its share of the cores", 1, 4096},
      {.name = "tuning",
       .type = text,
       .role = execution,
       .help = "Choose convolution algorithms by fixed rules, or by timing them",
       .choices = {"fixed", "measure"}},
      {"no-fusion", flag, execution, "Run the graph as it was traced"},
      {"no-graphs", flag, execution, "Launch GPU kernels one by one"},
      {"no-tensor-cores", flag, execution, "Use the plain GPU kernel for InfoNCE"},
      without_setting(),
  };
}

SettingSpecs loader_settings() {
  const SettingSpecs own{
      {"loader-threads", integer, execution, "Threads that decode and augment, for each rank", 1, 4096},
      {"cache-mib", integer, execution,
       "Memory for decoded images, from each rank; default: a quarter of what is free for it"},
      {"ahead-mib", integer, execution, "Memory for batches that are made ahead, for each rank; on a GPU up to 1024", 0,
       1 << 20},
      {"max-unreadable", real, execution, "Stop when this share of the images is unreadable (0.1)", 0, 1},
  };
  return joined({own, data_settings()});
}

void require_precision_for_training(const Settings& settings) {
  if (!settings.given("precision") || Settings(settings).text("precision") != "int8") return;
  throw Shared<InputError>("--precision int8 is for inference, and this command trains. Use --precision auto.");
}

bool wants_gpu(Settings& settings) {
  const std::string device = settings.text("device", "auto");
  return device.starts_with("cuda") || (device == "auto" && machine_has_gpu());
}

Splits open_data(Settings& settings) {
  if (!settings.given("data")) throw InputError("--data is missing. Name a folder of images.");
  const std::filesystem::path data = settings.path("data");
  return open_dataset(data, settings.path("val"), data_options(settings));
}

Session::Session(Settings& settings, Communicator& world, Observer& observer, const TuningRecord& tuning,
                 const std::string& earlier_precision)
    : world(world), observer(observer), program{.fuse = !settings.flag("no-fusion")} {
  const int cores = cores_for_this_rank(world);
  together(world, [&] { program.speedups = speedups_of(settings); });
  precision_name = settings.text("precision", "auto");
  program.eight_bits = precision_name == "int8";
  if (program.eight_bits && !program.fuse) {
    throw Shared<InputError>("--precision int8 needs the fused linear layers. Leave out --no-fusion.");
  }
  backend = open_backend(settings.text("device", "auto"),
                         {.threads = static_cast<int>(settings.integer("threads", cores)),
                          .measure = settings.text("tuning", "fixed") == "measure",
                          .graphs = !settings.flag("no-graphs"),
                          .tensor_cores = !settings.flag("no-tensor-cores"),
                          .tf32 = precision_name == "tf32",
                          .tuning = tuning,
                          .speedups = program.speedups},
                         world, observer);
  const bool keeps = backend->has_cpu_kernels() && (earlier_precision == "fp32" || earlier_precision == "bf16");
  if (precision_name == "auto" && keeps) precision_name = earlier_precision;
  together(world, [&] { precision = precision_named(precision_name, *backend); });
  if (precision_name == "auto") precision_name = name_of(precision);
  settings.resolve_as("precision", precision_name);
  if (const std::string caveat = backend->caveat(); !caveat.empty() && world.ranks().rank == 0) observer.warn(caveat);

  // Beside a GPU the cores have nothing else to do. On a CPU, the network costs far more than its images.
  const bool on_gpu = backend->asynchronous();
  const auto memory_mib = static_cast<int64_t>(available_host_bytes(world.local_ranks().count) >> 20);
  loader.ranks = world.ranks();
  loader.threads = static_cast<int>(settings.integer("loader-threads", on_gpu ? cores : ceil_div(cores, 8)));
  loader.cache_bytes = settings.integer("cache-mib", memory_mib / 4) << 20;
  loader.ahead_bytes = settings.integer("ahead-mib", on_gpu ? std::min<int64_t>(memory_mib / 8, 1024) : 0) << 20;
  for (const char* name : {"cache-mib", "ahead-mib"}) {
    if (!settings.given(name)) settings.forget(name);  // It is of this machine, at this moment.
  }
  if (on_gpu && program.speedups.read_ahead) loader.reading_threads = 16;  // They mostly wait.
  if (on_gpu && program.speedups.pinned_batches) {
    loader.allocate_pixels = [device = backend.get()](size_t bytes) { return device->allocate_feed(bytes); };
  }
  loader.max_unreadable_share = settings.real("max-unreadable", loader.max_unreadable_share);
  loader.plans_only = on_gpu;
  loader.on_unreadable = [&observer, named = std::make_shared<std::set<std::string>>()](const std::string& name,
                                                                                        const std::string& reason) {
    if (named->insert(name).second) observer.warn(fmt::format("skipping {}: {}", name, reason));
  };
}

size_t Session::spare_bytes() const {
  constexpr size_t host_reserve = 48 << 20;  // For threads, decoders and the loader's batches.
  const size_t free = backend->free_bytes();
  return free - (backend->asynchronous() ? 0 : std::min(free, host_reserve));
}

void Session::require_memory(size_t bytes, const std::function<std::string(size_t)>& remedy) const {
  const size_t available = std::ranges::min(gather(world, std::vector{spare_bytes()}));
  together(world, [&] {
    if (bytes <= available) return;
    throw OutOfMemory(fmt::format("this needs {} MiB of {} memory for each rank, and {} MiB is free. {}", bytes >> 20,
                                  backend->asynchronous() ? "GPU" : "main", available >> 20, remedy(available)));
  });
}

}  // namespace tacit
