#include "evaluate/features.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "dist/together.h"
#include "run/same_data.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

// The last batch is padded. A transformer runs as well on any number of rows, so its batches are evened out.
int64_t batch_for(const Model& model, int64_t images, int64_t rows_per_rank, Ranks ranks) {
  const int64_t share = ceil_div(images, ranks.count), rows = std::min(rows_per_rank, share);
  return (model.is_transformer() && rows > 0 ? ceil_div(share, ceil_div(share, rows)) : rows) * ranks.count;
}

LoaderOptions in_order(LoaderOptions options, const ViewRecipe& view, int64_t batch, OtherImages others) {
  options.views = {view};
  options.batch = batch;
  options.training = false;
  options.cache_bytes = 0;  // Each image is seen once.
  options.images_elsewhere = others.all;
  options.unreadable_elsewhere = others.unreadable;
  return options;
}

bool has_same_inputs(const Trace& a, const Trace& b) {
  return std::ranges::equal(a.inputs, b.inputs, [&](int i, int j) { return a.values[i].count == b.values[j].count; });
}

}  // namespace

std::vector<int64_t> indices_between(int64_t first, int64_t end) {
  std::vector<int64_t> indices(end - first);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

Features Features::at(const std::vector<int64_t>& rows) const {
  Features some{.width = width};
  some.values.reserve(rows.size() * width);
  for (const int64_t i : rows) {
    some.indices.push_back(indices[i]);
    some.values.insert(some.values.end(), row(i).begin(), row(i).end());
  }
  return some;
}

std::vector<int64_t> Features::number_rows() { return std::exchange(indices, indices_between(0, rows())); }

// From the end and in place, as features may be most of the machine's memory.
void Features::merge(Features more) {
  if (more.rows() > rows()) std::swap(*this, more);
  int64_t own = rows(), other = more.rows();
  indices.resize(own + other);
  values.resize(rows() * width);
  while (other > 0) {
    const bool takes_own = own > 0 && indices[own - 1] > more.indices[other - 1];
    const Features& from = takes_own ? *this : more;
    const int64_t i = --(takes_own ? own : other);
    indices[own + other] = from.indices[i];
    std::ranges::copy(from.row(i), row(own + other).begin());
  }
}

FeatureExtractor::FeatureExtractor(const Session& session, const Model& model, const Parameters& parameters,
                                   const DatasetPtr& data, int64_t rows_per_rank, Head head)
    : FeatureExtractor(session,
                       std::make_shared<FrozenEncoder>(*session.backend, session.precision, model, std::move(head),
                                                       parameters.state->read()),
                       model.centre_view(), data, model.rows_at_once(rows_per_rank)) {}

FeatureExtractor::FeatureExtractor(const Session& session, std::shared_ptr<const FrozenEncoder> encoder,
                                   const ViewRecipe& view, const DatasetPtr& data, int64_t rows_per_rank,
                                   bool check_memory, std::shared_ptr<Program> earlier, OtherImages others)
    : observer_(session.observer),
      encoder_(std::move(encoder)),
      images_(data->size()),
      images_to_come_(others.to_come),
      batch_(batch_for(encoder_->model(), images_, rows_per_rank, session.loader.ranks)),
      batches_(ceil_div(images_, batch_)),
      rows_per_batch_(batch_ / session.loader.ranks.count),
      source_(session, data, in_order(session.loader, view, batch_, others)),
      program_(std::move(earlier)) {
  Graph graph;
  const Tensor features = (*encoder_)(source_.trace(graph)[0]);
  require_same_images(session.world, {data}, "the data");
  if (program_ && program_->in_flight() == 0 && has_same_inputs(program_->trace(), graph.trace())) return;
  program_ = std::make_shared<Program>(graph, std::vector{features}, *session.backend, session.program);
  if (check_memory) session.require_memory(program_->bytes(), [](size_t /*available*/) { return "Lower --batch."; });
}

Features FeatureExtractor::run() {
  Features all{.width = width()};
  all.values.reserve(batches_ * rows_per_batch_ * width());
  run([&](const Features& batch) { all.append(batch); });
  return all;
}

void FeatureExtractor::run(const std::function<void(const Features&)>& take) {
  run_while([&](const Features& batch, int64_t /*done*/) {
    take(batch);
    return true;
  });
}

void FeatureExtractor::run_while(const std::function<bool(const Features&, int64_t)>& take) {
  int64_t done = 0;
  bool wanted = true;
  WorkMeter meter(observer_, "embedding images", images_ + images_to_come_);
  std::deque<std::vector<int64_t>> in_flight;
  const auto collect = [&] {
    const std::vector<float> values = program_->collect()[0].values<float>();
    Features batch{.width = width()};
    auto row = values.begin();
    for (const int64_t index : in_flight.front()) {
      if (index >= 0) {
        batch.indices.push_back(index);
        batch.values.insert(batch.values.end(), row, row + batch.width);
      }
      row += batch.width;
    }
    in_flight.pop_front();
    done = std::min(done + batch_, images_);
    wanted = wanted && take(batch, done);
    meter.advance(wanted ? batch_ : images_);
  };
  for (int64_t batch = 0; batch < batches_ && wanted; ++batch) {
    program_->launch(source_.next());
    in_flight.emplace_back(source_.indices().begin(), source_.indices().end());
    if (in_flight.size() == 2) collect();
  }
  if (!in_flight.empty()) collect();
}

Features gather_features(Communicator& world, const Features& mine) {
  const Features all{mine.width, gather(world, mine.values), gather(world, mine.indices)};
  std::vector<int64_t> order = indices_between(0, all.rows());
  std::ranges::sort(order, {}, [&](int64_t row) { return all.indices[row]; });
  return all.at(order);
}

}  // namespace tacit
