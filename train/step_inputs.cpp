#include "train/step_inputs.h"

#include "engine/random.h"

namespace tacit {

StepInputs::StepInputs(Graph& graph, const Session& session, const std::vector<Stream>& streams, uint64_t seed,
                       Steps steps, const std::vector<StreamCache>& caches)
    : graph_(graph),
      backend_(*session.backend),
      step_(steps.first),
      total_steps_(steps.total),
      threads_(session.loader.threads) {
  for (const Stream& stream : streams) {
    LoaderOptions options = session.loader;
    options.views = stream.views;
    options.batch = stream.batch;
    options.sampler = stream.sampler;
    options.seed = sources_.empty() || stream.repeats_first ? seed : Random(seed, "stream", sources_.size()).bits();
    options.first_step = steps.first;
    options.ahead_bytes /= streams.size();
    options.cache_bytes = 0;
    if (!caches.empty()) {
      options.cache = caches[sources_.size()].images;
      options.resident = caches[sources_.size()].resident;
    }
    images_.push_back(stream.images);
    views_.push_back(sources_.emplace_back(session, stream.images, options).trace(graph));
  }
}

Tensor StepInputs::labels(int stream) {
  return per_step(DType::i32, {views(stream).front().size(0)}, [this, stream](int64_t, Array& values) {
    std::byte* row = values.bytes.data();
    for (const int64_t index : sources_[stream].indices()) {
      const int32_t label = images_[stream]->label(index);
      std::memcpy(row, &label, sizeof label);
      row += sizeof label;
    }
  });
}

Tensor StepInputs::rows_of(const Array& table, int stream) {
  const Shape shape{views(stream).front().size(0), table.shape.at(1)};
  return per_step(table.dtype, shape, [this, &table, stream](int64_t, Array& values) {
    const size_t row_bytes = table.shape[1] * size_of(table.dtype);
    std::byte* row = values.bytes.data();
    for (const int64_t index : sources_[stream].indices()) {
      std::memcpy(row, &table.bytes.at(index * row_bytes), row_bytes);
      row += row_bytes;
    }
  });
}

Tensor StepInputs::per_step(DType dtype, Shape shape, std::function<void(int64_t, Array&)> fill) {
  computed_.push_back({Array(dtype, shape), std::move(fill)});
  return graph_.input(dtype, std::move(shape));
}

// Fed as a double, which the reference back end keeps.
Tensor StepInputs::per_step(std::function<double(int64_t)> value) {
  computed_.push_back({Array(DType::f64, {}), [value = std::move(value)](int64_t step, Array& values) {
                         const double number = value(step);
                         std::memcpy(values.bytes.data(), &number, sizeof number);
                       }});
  return graph_.input(DType::f32, {});
}

Tensor StepInputs::scheduled(const ValueSchedule& schedule) {
  return per_step([schedule, total = static_cast<double>(total_steps_)](int64_t step) {
    return schedule(static_cast<double>(step) / total);
  });
}

std::map<std::string, Tensor> StepInputs::prepared(std::function<NamedArrays(int64_t)> prepare) {
  prepare_ = std::move(prepare);
  prepare_ahead();
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, first] : prepared_.front().get()) {
    tensors[name] = per_step(first.dtype, first.shape,
                             [this, key = name](int64_t, Array& values) { values = prepared_.front().get().at(key); });
  }
  return tensors;
}

void StepInputs::prepare_ahead() {
  while (std::ssize(prepared_) < std::max(threads_, 1)) {
    prepared_.emplace_back(std::async(std::launch::async, prepare_, step_ + std::ssize(prepared_)));
  }
}

std::vector<Feed> StepInputs::next() {
  std::vector<Feed> feeds;
  for (ViewSource& source : sources_) std::ranges::copy(source.next(), std::back_inserter(feeds));
  for (Computed& computed : computed_) {
    computed.fill(step_, computed.values);
    feeds.emplace_back(computed.values);
  }
  ++step_;
  if (prepare_) {
    prepared_.pop_front();
    prepare_ahead();
  }
  return feeds;
}

}  // namespace tacit
