// A network's features for one view of every image.
#pragma once

#include "run/view_source.h"
#include "weights/frozen_encoder.h"

namespace tacit {

// Of this rank's share of the readable images, in the data set's order.
struct Features {
  int64_t width = 0;
  std::vector<float> values;     // [rows, width]
  std::vector<int64_t> indices;  // [rows]: each row's image.

  int64_t rows() const { return std::ssize(indices); }
  std::span<const float> row(int64_t i) const { return std::span(values).subspan(i * width, width); }
  std::span<float> row(int64_t i) { return std::span(values).subspan(i * width, width); }
  // These rows, in this order.
  Features at(const std::vector<int64_t>& rows) const;
  // Makes each row's index its own number, and returns those that they had.
  std::vector<int64_t> number_rows();
  // Of other images. Both are in order, and so is the result.
  void merge(Features more);
  void append(const Features& more) {
    values.insert(values.end(), more.values.begin(), more.values.end());
    indices.insert(indices.end(), more.indices.begin(), more.indices.end());
  }
};

// `first` to `end` - 1.
std::vector<int64_t> indices_between(int64_t first, int64_t end);

// Where the images are only some of a data set: how many more it has, how many of those are still to come, and
// how many have proved unreadable.
struct OtherImages {
  int64_t all = 0, to_come = 0, unreadable = 0;
};

// All ranks make one together. It throws InputError if their images differ.
class FeatureExtractor {
 public:
  // With the weights that `parameters` hold now, in the centre view, and with no more rows at a time than suit the
  // model.
  FeatureExtractor(const Session& session, const Model& model, const Parameters& parameters, const DatasetPtr& data,
                   int64_t rows_per_rank, Head head = {});
  // With `check_memory`, it throws OutOfMemory for a batch that cannot fit. It takes over `earlier`, which is the
  // program of an extractor with the same encoder and view, if that has the same batch.
  FeatureExtractor(const Session& session, std::shared_ptr<const FrozenEncoder> encoder, const ViewRecipe& view,
                   const DatasetPtr& data, int64_t rows_per_rank, bool check_memory = false,
                   std::shared_ptr<Program> earlier = nullptr, OtherImages others = {});

  // The numbers of one image, whatever their shape.
  int64_t width() const { return element_count(encoder_->shape()); }
  const std::shared_ptr<Program>& program() const { return program_; }

  // One of these, once. All ranks have as many batches, of which some may be empty.
  Features run();
  void run(const std::function<void(const Features& batch)>& take);
  // Until `take` returns false, as it must on all ranks at once. `done` counts all ranks' images so far.
  void run_while(const std::function<bool(const Features& batch, int64_t done)>& take);

 private:
  Observer& observer_;
  std::shared_ptr<const FrozenEncoder> encoder_;
  int64_t images_, images_to_come_, batch_, batches_;
  int64_t rows_per_batch_;  // On this rank.
  ViewSource source_;
  std::shared_ptr<Program> program_;
};

// All ranks' rows, in the data set's order.
Features gather_features(Communicator& world, const Features& mine);

}  // namespace tacit
