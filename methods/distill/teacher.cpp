#include "methods/distill/teacher.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "io/hash.h"
#include "weights/start.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr int64_t teacher_rows_per_rank = 64;

Head head_of_teacher(const ModelSpec& network) {
  return network.output == ModelSpec::Output::head ? network.head : Head();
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
    throw InputError(fmt::format("--teacher does not run at --teacher-size {}: {}", to_string(size), error.what()));
  }
}

Array features_of_teacher(const FrozenTeacher& teacher, const Session& session, const DatasetPtr& images,
                          ImageSize size) {
  std::shared_ptr<const FrozenEncoder> encoder;
  together(session.world, [&] {
    encoder = frozen_network(teacher, *session.backend, session.precision, size, FrozenEncoder::Tokens::pooled);
  });
  Model framed = encoder->model();
  framed.whole_image |= is_small(images->typical_size());  // A thumbnail has no margin to crop.
  Array table(DType::f32, {images->size(), teacher.width()});
  FeatureExtractor(session, encoder, framed.centre_view(), images, framed.rows_at_once(teacher_rows_per_rank))
      .run([&](const Features& mine) {
        const Features batch = gather_features(session.world, mine);
        for (int64_t row = 0; row < batch.rows(); ++row) {
          const auto bytes = std::as_bytes(batch.row(row));
          std::ranges::copy(bytes, &table.bytes[batch.indices[row] * bytes.size()]);
        }
      });
  return table;
}

fs::path teacher_file_in(const fs::path& run) { return run / "teacher.safetensors"; }

void keep_teacher(const FrozenTeacher& teacher, const fs::path& run) {
  Safetensors file{teacher.tensors, {{"name", teacher.name}, {"digest", teacher.digest}, {"use", teacher.use}}};
  if (teacher.network) file.metadata["network"] = teacher.network->to_json();
  file.metadata["checksum"] = checksum_of_teacher(file);
  write_safetensors(teacher_file_in(run), file);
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
