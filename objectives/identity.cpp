#include "objectives/identity.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "engine/ops.h"
#include "engine/random.h"

namespace tacit {
namespace {

using enum IdentityLoss;
using MarginKind = op::Margin::Kind;

// This rank's rows of a table [classes, width]: all of them, unless it is sharded.
ClassTable class_table(Graph& graph, VariableGroup& group, const std::string& name, int64_t width,
                       Initializer initializer, const IdentityOptions& options) {
  const Shape shape{options.classes, width};
  const Variable& variable = options.sharded ? group.declare_shard(name, shape, graph.ranks(), initializer)
                                             : group.declare(name, shape, initializer);
  return {graph.variable(group, variable), variable.shard};
}

// Each row's mask is keyed by its place in the batch of all ranks.
Tensor dropped_out(const Tensor& x, double share, uint64_t seed, const PerStep& per_step) {
  if (share == 0) return x;
  const int64_t rows = x.size(0), width = x.size(1), first = x.graph().ranks().rank * rows;
  const Tensor kept = per_step(DType::f32, x.shape(), [=](int64_t step, Array& mask) {
    std::vector<float> values(rows * width);
    for (int64_t row = 0; row < rows; ++row) {
      Random random(seed, "dropout", step, first + row);
      std::generate_n(&values[row * width], width, [&] { return random.chance(share) ? 0.F : 1.F; });
    }
    mask = Array::of({rows, width}, values);
  });
  return x * kept / (1 - share);
}

Tensor annealed_lambda(const IdentityOptions::Annealing& annealing, const PerStep& per_step) {
  return per_step(DType::f32, {}, [annealing](int64_t step, Array& lambda) {
    const double falling = annealing.start / (1 + annealing.decay * static_cast<double>(step));
    lambda = Array::of<float>({}, {static_cast<float>(std::max(annealing.least, falling))});
  });
}

// (1 - p)^exponent * cross_entropy, where p is the probability of the row's class.
Tensor focal_rows(const Tensor& cross_entropy, double exponent) {
  return exp(exponent * log(relu(1 - exp(-cross_entropy)) + 1e-30)) * cross_entropy;
}

Tensor softplus(const Tensor& x) {
  const Tensor column = x.reshaped({x.count(), 1});
  return logsumexp(concat(column, full(x.graph(), column.shape(), 0), 1), 1).reshaped(x.shape());
}

// The losses of one step, each traced when it is first asked for.
class Losses {
 public:
  Losses(const IdentityOptions& options, const Parameters& parameters, VariableGroup& centres, Tensor embeddings,
         Tensor labels, const PerStep& per_step)
      : options_(options),
        parameters_(parameters),
        centres_(centres),
        x_(std::move(embeddings)),
        labels_(std::move(labels)),
        per_step_(per_step) {
    note("embedding_norm", row_norms(x_));
  }

  // The mean over this rank's rows.
  Tensor operator()(IdentityLoss loss) {
    if (loss == centre) return centre_loss();
    if (loss == triplet) return triplet_loss();
    if (loss != focal) return mean(cross_entropy(loss));
    const auto first = std::ranges::find_if(options_.losses, [](const auto& term) { return term.loss < focal; });
    const IdentityLoss logits = first == options_.losses.end() ? softmax : first->loss;
    return mean(focal_rows(cross_entropy(logits), options_.focal_exponent));
  }

  // Each row pulls its centre towards itself, from where that was before the step.
  void move_centres(const Tensor& enabled) const {
    if (offsets_) add_to_rows(centre_table(), labels_, options_.centre_rate * offsets_, enabled);
  }

  const NamedTensors& diagnostics() const { return diagnostics_; }

 private:
  // Where two losses give the same figure, the first one's stands.
  void note(const std::string& name, const Tensor& rows) {
    if (std::ranges::any_of(diagnostics_, [&](const auto& noted) { return noted.first == name; })) return;
    diagnostics_.emplace_back(name, mean(stop_gradient(rows)));
  }

  // [N]
  Tensor cross_entropy(IdentityLoss loss) {
    Tensor& rows = cross_entropies_[loss];
    if (rows) return rows;
    if (!dropped_) dropped_ = dropped_out(x_, options_.dropout, options_.seed, per_step_);
    Tensor x = dropped_;
    ClassTable weights = class_table(x.graph(), *parameters_.weights, "classifier.weight", x.size(1),
                                     Initializer::normal(options_.classifier_deviation), options_);
    weights.rows = weights.rows.with_gradient();
    if (loss != softmax) weights.rows = l2_normalize(weights.rows);
    if (loss == cosface || loss == arcface) x = l2_normalize(x);

    const Tensor lambda = loss == sphereface ? annealed_lambda(options_.annealing, per_step_) : Tensor();
    const MarginResult result = margin_softmax(x, weights, labels_, {margin_of(loss), lambda, parameters_.precision});
    note("accuracy", result.correct);
    if (loss != softmax) note("target_cosine", result.own_product / row_norms(x).reshaped({x.size(0)}));
    if (lambda) note("lambda", lambda);
    return rows = result.loss;
  }

  op::Margin margin_of(IdentityLoss loss) const {
    if (loss == sphereface) return {MarginKind::multiple, 1, static_cast<double>(options_.sphereface_margin)};
    if (loss == cosface) return {MarginKind::cosine, options_.scale, options_.cosface_margin};
    if (loss == arcface) return {MarginKind::angle, options_.scale, options_.arcface_margin};
    return {};
  }

  ClassTable centre_table() const { return class_table(x_.graph(), centres_, "centres", x_.size(1), {}, options_); }

  Tensor centre_loss() {
    offsets_ = x_ - look_up_rows(centre_table(), labels_);
    return mean(offsets_ * offsets_);
  }

  Tensor triplet_loss() {
    const HardestDistances d = hardest_distances(x_, labels_);
    note("positive_distance", d.positive);
    note("negative_distance", d.negative);
    const Tensor gap = d.positive - d.negative;
    return mean(d.has_negative * (options_.triplet_margin ? relu(gap + *options_.triplet_margin) : softplus(gap)));
  }

  const IdentityOptions& options_;
  const Parameters& parameters_;
  VariableGroup& centres_;
  Tensor x_, labels_;
  PerStep per_step_;
  Tensor dropped_;  // What the classifier sees of x.
  Tensor offsets_;  // Of x from its centres.
  std::map<IdentityLoss, Tensor> cross_entropies_;
  NamedTensors diagnostics_;
};

}  // namespace

Identity::Identity(State& state, Encoder encoder, const Parameters& parameters, IdentityOptions options)
    : encoder_(std::move(encoder)),
      options_(std::move(options)),
      parameters_(parameters),
      centres_(state.add("centre_loss", DType::f32)) {
  if (options_.losses.empty() || options_.classes < 1 || options_.dropout < 0 || options_.dropout >= 1) {
    throw std::invalid_argument("identity training needs a loss, a class, and a dropout from 0 to below 1");
  }
}

IdentityLosses Identity::losses(const Tensor& images, const Tensor& labels, const PerStep& per_step) const {
  const Scope scope(images.graph(), parameters_, {.bn_groups = options_.bn_groups});
  Losses losses(options_, parameters_, centres_, encoder_(scope, images), labels, per_step);

  IdentityLosses result;
  Tensor total = full(images.graph(), {}, 0);
  for (const auto& [loss, weight] : options_.losses) {
    const Tensor value = losses(loss);
    result.metrics.emplace_back(identity_loss_names[static_cast<size_t>(loss)], value);
    if (weight != 0) total = total + weight * value;
  }
  result.metrics.emplace(result.metrics.begin(), "loss", total);
  result.metrics.insert(result.metrics.end(), losses.diagnostics().begin(), losses.diagnostics().end());
  result.move_centres = [losses](const Tensor& applied) { losses.move_centres(applied); };
  return result;
}

}  // namespace tacit
