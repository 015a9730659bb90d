#include "methods/distill/teacher.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "io/hash.h"
#include "methods/ladder/pool_features.h"
#include "weights/start.h"
#include "weights/stem.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

Head head_of_teacher(const ModelSpec& network) {
  return network.output == ModelSpec::Output::head ? network.head : Head();
}

fs::path teacher_parts_in(const fs::path& run) { return run / "teacher.tacit-partial"; }

std::string refusal_of_size(ImageSize size, const InputError& error) {
  return fmt::format("--teacher does not run at --teacher-size {}: {}", to_string(size), error.what());
}

Embedder embedder_of_teacher(const FrozenTeacher& teacher, const Session& session, ImageSize size, bool thumbnails) {
  Checkpoint weights{.tensors = teacher.tensors, .model = teacher.network.value()};
  weights.model.image_size = size;
  weights.model.whole_image |= thumbnails;  // They have no margin to crop.
  const Head head = head_of_teacher(weights.model);
  Settings none(embedder_settings());
  try {
    return {session, none, std::move(weights), {}, head};
  } catch (const Shared<InputError>& error) {
    throw Shared<InputError>(refusal_of_size(size, error));
  }
}

std::string checksum_of_teacher(const Safetensors& file) {
  uint64_t hash = 0;
  for (const auto& [key, text] : file.metadata) hash = key == "checksum" ? hash : hash_text(key + text, hash);
  for (const auto& [name, array] : file.tensors) {
    hash = hash_bytes({reinterpret_cast<const uint8_t*>(array.bytes.data()), array.bytes.size()},
                      hash_text(name + to_string(array.shape), hash));
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace

void FrozenTeacher::store(Array features, const std::vector<int64_t>& images) {
  network.reset();
  tensors = {{"images", Array::of({std::ssize(images)}, std::vector<int32_t>(images.begin(), images.end()))}};
  tensors["features"] = std::move(features);
}

void FrozenTeacher::read_pixels_as(Settings& student) {
  if (!network) return;
  Settings own(model_settings());
  for (const SettingSpec& spec : pixel_settings()) {
    if (student.given(spec.name)) own.give(spec.name, student.text(spec.name), student.origin(spec.name));
  }
  Checkpoint weights{.tensors = std::move(tensors), .model = *network};
  ModelSpec model = *network;
  model.pixels = {};  // The student's settings say all of it.
  override_input(model, own);
  take_input_of(model, weights);
  network = model;
  tensors = std::move(weights.tensors);
}

std::vector<int64_t> FrozenTeacher::images() const {
  const std::vector<int32_t> indices = tensors.at("images").values<int32_t>();
  return {indices.begin(), indices.end()};
}

int64_t FrozenTeacher::width() const {
  if (!network) return features().shape.at(1);
  Model model(*network);
  model.head = head_of_teacher(model);
  return model.embedding_width();
}

std::string hub_name_of_teacher(Settings settings) {
  if (!settings.given("teacher")) return "";
  const fs::path given = settings.text("teacher");
  if (!is_hub_name(given)) return "";
  try {
    return HubName::parse(given).text();
  } catch (const InputError& error) {
    throw InputError(fmt::format("--teacher: {}", error.what()));
  }
}

FrozenTeacher load_teacher(Settings& settings, Communicator& world, Observer& observer) {
  // Settings of its own, or its model would become the student's.
  Settings own(joined({{{"teacher", SettingSpec::Type::path}}, model_settings()}));
  own.give("teacher", settings.text("teacher"), settings.origin("teacher"));
  StartingWeights weights = load_starting_weights(own, "teacher", world, observer);
  settings.resolve_as("teacher", own.path("teacher"));
  settings.path("teacher");
  std::erase_if(weights.run.tensors, [](const auto& tensor) { return !tensor.first.starts_with("encoder."); });
  if (world.ranks().count > 1) broadcast(world, weights.run.tensors);
  return {.name = hub_name_of_teacher(settings),
          .digest = weights.fingerprint,
          .network = weights.run.model,
          .tensors = std::move(weights.run.tensors)};
}

FrozenTeacher teacher_of_features(const Features& features) {
  FrozenTeacher teacher;
  teacher.store(Array::of({features.rows(), features.width}, features.values), features.indices);
  teacher.digest = checksum_of_teacher({teacher.tensors});
  return teacher;
}

std::shared_ptr<const FrozenEncoder> frozen_network(const FrozenTeacher& teacher, Backend& backend, DType precision,
                                                    ImageSize size, FrozenEncoder::Tokens tokens) {
  ModelSpec network = teacher.network.value();
  network.image_size = size;
  const Head head = tokens == FrozenEncoder::Tokens::pooled ? head_of_teacher(network) : Head();
  try {
    return std::make_shared<FrozenEncoder>(backend, precision, Model(network), head, teacher.tensors, tokens);
  } catch (const InputError& error) {
    throw InputError(refusal_of_size(size, error));
  }
}

void fill_features(FrozenTeacher& stored, const FrozenTeacher& teacher, const Session& session, const DatasetPtr& data,
                   ImageSize size, const fs::path& run) {
  const DatasetPtr images = subset(data, stored.images());
  const Embedder embedder = embedder_of_teacher(teacher, session, size, is_small(images->typical_size()));
  Memos parts(teacher_parts_in(run), session.world);
  const uint64_t purpose = hash_text(stored.digest + stored.use + session.precision_name, data->digest());
  PoolFeatures store(fmt::format("{:016x}", purpose), embedder, images, parts);
  store.extend(images->size());

  const Features& features = store.all();
  std::vector<std::byte>& table = stored.tensors.at("features").bytes;
  for (int64_t row = 0; session.world.ranks().rank == 0 && row < features.rows(); ++row) {
    const auto bytes = std::as_bytes(features.row(row));
    std::ranges::copy(bytes, &table[features.indices[row] * bytes.size()]);
  }
  if (session.world.ranks().count > 1) broadcast(session.world, stored.tensors);
}

fs::path teacher_file_in(const fs::path& run) { return run / "teacher.safetensors"; }

void keep_teacher(const FrozenTeacher& teacher, const fs::path& run) {
  Safetensors file{teacher.tensors, {{"name", teacher.name}, {"digest", teacher.digest}, {"use", teacher.use}}};
  if (teacher.network) file.metadata["network"] = teacher.network->to_json();
  file.metadata["checksum"] = checksum_of_teacher(file);
  write_safetensors(teacher_file_in(run), file);
  fs::remove_all(teacher_parts_in(run));
}

std::optional<FrozenTeacher> kept_teacher(const fs::path& run, Communicator& world, Observer& observer) {
  const fs::path path = teacher_file_in(run);
  Safetensors file;
  if (std::error_code absent; world.ranks().rank == 0 && fs::exists(path, absent)) {
    try {
      file = read_safetensors(path);
      if (file.metadata["checksum"] != checksum_of_teacher(file)) throw InputError(path.string() + " is damaged.");
    } catch (const InputError& error) {
      observer.warn(fmt::format("{} It is made again from --teacher.", error.what()));
      file = {};
    }
  }
  broadcast(world, file.metadata);
  if (file.metadata.empty()) return std::nullopt;
  if (world.ranks().count > 1) broadcast(world, file.tensors);
  auto& texts = file.metadata;
  FrozenTeacher teacher{texts["name"], texts["digest"], texts["use"], std::nullopt, std::move(file.tensors)};
  if (texts.contains("network")) teacher.network = ModelSpec::from_json(texts["network"], path);
  return teacher;
}

}  // namespace tacit
