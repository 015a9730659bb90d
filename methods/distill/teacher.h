// The frozen teacher of `tacit distill`, in the form that the steps read and the run folder keeps.
#pragma once

#include <filesystem>
#include <optional>

#include "evaluate/features.h"

namespace tacit {

// A live teacher is a network. A stored one is its features of some of the training images.
struct FrozenTeacher {
  std::string name;    // On the hub, if it came from there.
  std::string digest;  // Of its weights, or of the features that it was handed as.
  std::string use;     // Tells the images and the settings that it was kept for from others.
  std::optional<ModelSpec> network;
  NamedArrays tensors;  // "encoder.*", or else fp32 "features" [rows, width] and i32 "images" [rows].

  // Rows are those of `images`, which are indices into the training images.
  void store(Array features, const std::vector<int64_t>& images);
  // Fits a network to the student's --bands and --pixel-range. Throws InputError.
  void read_pixels_as(Settings& student);
  const Array& features() const { return tensors.at("features"); }
  std::vector<int64_t> images() const;
  // Of its features.
  int64_t width() const;
};

// In full, as --teacher gives it. Empty for a path. Throws InputError.
std::string hub_name_of_teacher(Settings settings);
// Reads --teacher, and pins a name on the hub to its commit. All ranks call it together. Throws InputError.
FrozenTeacher load_teacher(Settings& settings, Communicator& world, Observer& observer);
// `features` are all ranks'.
FrozenTeacher teacher_of_features(const Features& features);

// `network` at `size`, ready to run. It gives what its run was scored by: an identity run's embedding, and otherwise
// the trunk's features.
std::shared_ptr<const FrozenEncoder> frozen_network(const FrozenTeacher& teacher, Backend& backend, DType precision,
                                                    ImageSize size, FrozenEncoder::Tokens tokens);
// Writes what `teacher` makes of the images of `stored` over its zeros, which stay for an image that cannot be read.
// Until `keep_teacher`, the run folder has those so far, and a later launch goes on from there. All ranks call it
// together, and get all rows.
void fill_features(FrozenTeacher& stored, const FrozenTeacher& teacher, const Session& session, const DatasetPtr& data,
                   ImageSize size, const std::filesystem::path& run);

std::filesystem::path teacher_file_in(const std::filesystem::path& run);
// For the run folder's one writer. Throws std::system_error.
void keep_teacher(const FrozenTeacher& teacher, const std::filesystem::path& run);
// Nothing if the file is missing or damaged. All ranks call it together.
std::optional<FrozenTeacher> kept_teacher(const std::filesystem::path& run, Communicator& world, Observer& observer);

}  // namespace tacit
