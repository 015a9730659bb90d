#include "api/custom_step.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/access.h"
#include "api/host.h"
#include "engine/layers.h"
#include "methods/common/batch.h"
#include "methods/unlisted.h"
#include "objectives/classification.h"

namespace tacit::v2 {
namespace {

// Names end up in paths, flags and CSV headers.
void require_word(const std::string& word, const std::string& what, const std::string& marks) {
  const auto fits = [&](unsigned char c) { return std::isalnum(c) != 0 || marks.find(c) != std::string::npos; };
  require_argument(!word.empty() && std::ranges::all_of(word, fits), what,
                   fmt::format("is \"{}\", and must be of letters, digits and \"{}\"", word, marks));
}

}  // namespace

struct Step::Impl {
  Tensor wrap(tacit::Tensor tensor) const { return Access::wrap(std::move(tensor), tracing); }

  const tacit::Tensor& matrix(const Tensor& x, std::string_view op) const {
    const tacit::Tensor& tensor = Access::unwrap(x, graph);
    require(tensor.rank() == 2, op, "[rows, width]", {tensor});
    return tensor;
  }

  Scope layer(const std::string& name) const {
    require_word(name, "a layer's name", "-_.");
    return scope / "fc" / name;
  }

  void add_metric(const std::string& name, const Tensor& value) {
    const tacit::Tensor& tensor = Access::unwrap(value, graph);
    require(tensor.count() == 1, name, "one number", {tensor});
    const bool taken = std::ranges::any_of(metrics, [&](const auto& other) { return other.first == name; });
    require_argument(!taken, name, "is reported twice");
    metrics.emplace(name == "loss" ? metrics.begin() : metrics.end(), name, tensor);
  }

  const CustomPlan& plan;
  Graph& graph;
  Scope scope;
  const std::vector<tacit::Tensor>& views;
  const LabelSource& labels;
  NamedTensors& metrics;
  std::shared_ptr<const void> tracing;
  Step* teacher = nullptr;
};

int Step::rank() const { return impl_.graph.ranks().rank; }

double Step::parameter(const std::string& name) const {
  const auto& parameters = impl_.plan.method.parameters;
  require_argument(parameters.contains(name), name, "is not among the method's parameters");
  return parameters.at(name);
}

Tensor Step::features(int view) {
  require_argument(view >= 0 && view < std::ssize(impl_.views), "view",
                   fmt::format("is {}, and there are {}, counted from 0", view, impl_.views.size()));
  return impl_.wrap(impl_.plan.task.model.features(impl_.scope, impl_.views[view]));
}

Tensor Step::linear(const std::string& name, const Tensor& x, int64_t width) {
  require_argument(width >= 1 && width <= INT32_MAX, "width", "must be from 1 to 2^31 - 1");
  return impl_.wrap(tacit::linear(impl_.layer(name), impl_.matrix(x, "linear"), width));
}

Tensor Step::batch_norm(const std::string& name, const Tensor& x) {
  return impl_.wrap(tacit::batch_norm(impl_.layer(name), impl_.matrix(x, "batch_norm")));
}

Tensor Step::constant(const std::vector<int64_t>& shape, const std::vector<float>& values) {
  const bool positive = std::ranges::all_of(shape, [](int64_t size) { return size > 0; });
  require_argument(positive && element_count(shape) == std::ssize(values), "shape",
                   fmt::format("is {}, and there are {} values", to_string(shape), values.size()));
  return impl_.wrap(impl_.graph.constant(Array::of(shape, values)));
}

Tensor Step::cross_entropy(const Tensor& logits) {
  const tacit::Tensor& rows = impl_.matrix(logits, "cross_entropy");
  return impl_.wrap(classification(rows, impl_.labels(rows.size(1))).loss);
}

Step& Step::teacher() {
  require_argument(impl_.teacher != nullptr, "teacher()", "needs a method whose `teacher` is true");
  return *impl_.teacher;
}

void Step::report(const std::string& name, const Tensor& value) {
  require_word(name, "a metric's name", "_");
  for (const char* own : {"step", "epoch", "lr", "loss", "loss_scale", "weight_decay_term"}) {
    require_argument(name != own, name, "is a name that the loop reports itself");
  }
  impl_.add_metric(name, value);
}

SettingSpecs custom_settings(const Method& method) {
  require_word(method.name, "method.name", "-_");
  require_argument(method.loss != nullptr, "method.loss", "is empty");
  SettingSpecs specs =
      joined({model_settings(), optimizer_settings(), method.teacher ? teacher_settings() : SettingSpecs()});
  const SettingSpecs taken = training_settings({.settings = specs});
  for (const auto& [name, value] : method.parameters) {
    require_word(name, "a parameter's name", "-");
    require_argument(std::ranges::count(taken, name, &SettingSpec::name) == 0 && name != "config", name,
                     "is one of tacit's settings, and cannot be a parameter");
    specs.push_back(parameter_setting(name));
  }
  tacit::Settings known(training_settings({.settings = specs}));
  for (const auto& [name, text] : method.defaults) known.give(name, text, "the method's default " + name);
  return specs;
}

void give_defaults(const Method& method, tacit::Settings& settings) {
  settings.inherit(method.defaults, "the method's");
}

CustomPlan::CustomPlan(Method given, tacit::Settings& settings, const Model& model, int64_t batch)
    : method(std::move(given)),
      task{
          .model = model,
          .batch = batch,
          .bn_groups = resolve_bn_groups(settings, batch, 0)} {  // One, as groups would give away which rows are pairs.
  task.descent = resolve_descent(settings, task.model, {"sgd"});
  if (method.teacher) task.descent.teacher = resolve_teacher(settings);
  for (auto& [name, value] : method.parameters) value = settings.real(name, value);
}

NamedTensors trace_custom_loss(const CustomPlan& plan, const Student& student, const std::vector<tacit::Tensor>& views,
                               const LabelSource& labels) {
  Graph& graph = views.front().graph();
  NamedTensors metrics;
  const auto tracing = std::make_shared<int>();
  const auto on = [&](const Parameters& weights) {
    return Access::StepImpl{plan,    graph,  Scope(graph, weights, {.bn_groups = plan.task.bn_groups}), views, labels,
                            metrics, tracing};
  };
  Access::StepImpl of_student = on(student.parameters());
  Access::StepImpl of_teacher = on(plan.method.teacher ? student.teacher() : student.parameters());
  Step step = Access::step(of_student), teacher = Access::step(of_teacher);
  if (plan.method.teacher) of_student.teacher = of_teacher.teacher = &teacher;

  of_student.add_metric("loss", plan.method.loss(step));
  require_argument(metrics.front().second.needs_gradient(), "method.loss", "does not depend on any weight");
  return metrics;
}

}  // namespace tacit::v2
