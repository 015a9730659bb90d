// The commands. Each returns a tuple of its result's members, which the package gives their names.
#include <array>
#include <map>

#include "python/bindings.h"
#include "python/gate.h"

namespace tacit::python {
namespace {

using Communicator = std::optional<int>;

// Returns command(context), which runs without the GIL.
template <class Command>
auto call(const Command& command, Communicator communicator, const nb::object& on_step = nb::none()) {
  Gate gate;
  Context context = gate.context();
  if (!on_step.is_none()) {
    context.on_step = [&](const Progress& at) {
      gate.with_gil([&] { on_step(at.step, at.last_step, at.epoch, at.rate, at.metrics); });
    };
  }
  context.on_rank_lost = [&](const std::string& reason) { gate.with_gil([&] { Gate::log("critical", reason); }); };
  return gate.without_gil([&] {
    if (communicator) context.world = World::of(*communicator);
    return command(context);
  });
}

// A class's name need not be UTF-8.
nb::dict by_class(const std::map<std::string, Metrics>& scores) {
  nb::dict all;
  for (const auto& [score, values] : scores) {
    nb::dict each;
    for (const auto& [name, value] : values) each[text_of(name)] = value;
    all[text_of(score)] = each;
  }
  return all;
}

nb::tuple tuple_of(const SetScores& set) { return nb::make_tuple(set.images, set.scores, by_class(set.by_class)); }

nb::tuple tuple_of(const Result& result) {
  return nb::make_tuple(result.step, result.loss, result.images_per_s, text_of(result.checkpoint), result.scores,
                        result.verdict, by_class(result.by_class), result.method, text_of(result.report),
                        text_of(result.embeddings), text_of(result.start), result.kept);
}

nb::tuple tuple_of(const Predictions& predictions) {
  nb::list rows;
  for (const auto& [path, label, confidence] : predictions.rows)
    rows.append(nb::make_tuple(text_of(path), text_of(label), confidence));
  return nb::make_tuple(rows, texts_of(predictions.classes), predictions.probabilities);
}

nb::tuple tuple_of(const std::vector<Neighbour>& neighbours) {
  nb::list rows;
  for (const auto& [query, path, similarity] : neighbours)
    rows.append(nb::make_tuple(text_of(query), text_of(path), similarity));
  return nb::tuple(rows);
}

nb::list lists_of(const std::vector<std::vector<std::string>>& groups) {
  nb::list lists;
  for (const auto& group : groups) lists.append(texts_of(group));
  return lists;
}

nb::tuple tuple_of(const Audit& found) {
  nb::list leaks, label_errors, outliers;
  for (const auto& [train, val] : found.leaks) leaks.append(nb::make_tuple(text_of(train), text_of(val)));
  for (const auto& [path, label, suggested, score, flagged] : found.label_errors) {
    label_errors.append(nb::make_tuple(text_of(path), text_of(label), text_of(suggested), score, flagged));
  }
  for (const auto& [path, score, flagged, blank] : found.outliers) {
    outliers.append(nb::make_tuple(text_of(path), score, flagged, blank));
  }
  return nb::make_tuple(found.images, found.skipped, lists_of(found.near_duplicates), leaks, label_errors, outliers,
                        lists_of(found.clusters), found.neighbour_recall, text_of(found.page), text_of(found.table));
}

nb::tuple tuple_of(const Selection& selection) {
  return nb::make_tuple(texts_of(selection.paths), texts_of({selection.copies.begin(), selection.copies.end()}));
}

nb::tuple tuple_of(const KnnScores& knn) { return nb::make_tuple(tuple_of(static_cast<const SetScores&>(knn)), knn.k); }

nb::tuple tuple_of(const Evaluation& evaluation) {
  nb::dict sets;
  for (const auto& [name, set] : evaluation.sets) sets[text_of(name)] = tuple_of(set);
  return nb::make_tuple(tuple_of(static_cast<const SetScores&>(evaluation)), evaluation.step, sets, evaluation.finished,
                        evaluation.scored, evaluation.skipped);
}

nb::tuple tuple_of(const Embedded& embedded) {
  return nb::make_tuple(embedded.rows, embedded.features, embedded.skipped, text_of(embedded.out));
}

nb::tuple tuple_of(const Exported& exported) {
  return nb::make_tuple(exported.format, exported.features, text_of(exported.out), exported.outputs);
}

nb::tuple tuple_of(const Report& page) { return nb::make_tuple(text_of(page.path), page.verdict); }

nb::tuple tuple_of(const Synthesised& set) { return nb::make_tuple(set.pairs, text_of(set.list)); }

nb::tuple tuple_of(const DataCheck::Split& split) {
  const auto sides = [](const std::array<int, 2>& size) { return nb::make_tuple(size[0], size[1]); };
  return nb::make_tuple(split.usable, split.unlabelled, split.class_counts, sides(split.smallest), sides(split.median),
                        sides(split.largest));
}

nb::tuple tuple_of(const DataCheck& found) {
  nb::dict skipped;
  nb::list overlap;
  for (const auto& [path, reason] : found.skipped) skipped[text_of(path)] = text_of(reason);
  for (const auto& [train, val] : found.overlap) overlap.append(nb::make_tuple(text_of(train), text_of(val)));
  return nb::make_tuple(texts_of(found.classes), tuple_of(found.train),
                        found.val ? nb::object(tuple_of(*found.val)) : nb::none(), skipped, lists_of(found.duplicates),
                        overlap, texts_of(found.notes));
}

nb::tuple tuple_of(Matches matches) {
  const auto map = [](auto values, size_t height, size_t width, size_t channels) {
    return array_of(std::move(values), {height, width, channels});
  };
  return nb::make_tuple(map(std::move(matches.flow), matches.height, matches.width, 2),
                        map(std::move(matches.picture), matches.picture_height, matches.picture_width, 3),
                        map(std::move(matches.kept), matches.height, matches.width, 1), text_of(matches.flow_file),
                        text_of(matches.picture_file));
}

// name(settings, communicator)
template <class Answer>
void bind(nb::module_& module, const char* name, Answer (*command)(const Settings&, const Context&)) {
  const auto bound = [command](const Texts& settings, Communicator communicator) {
    return tuple_of(
        call([&](const Context& context) { return command(settings_of(settings), context); }, communicator));
  };
  module.def(name, bound, nb::arg(), nb::arg().none());
}

// name(images, settings, communicator)
template <class Answer>
void bind(nb::module_& module, const char* name, Answer (*command)(const ImageList&, const Settings&, const Context&)) {
  const auto bound = [command](const ListedImages& images, const Texts& settings, Communicator communicator) {
    const ImageList list = list_of(images);
    return tuple_of(
        call([&](const Context& context) { return command(list, settings_of(settings), context); }, communicator));
  };
  module.def(name, bound, nb::arg(), nb::arg(), nb::arg().none());
}

nb::tuple train_by(const std::string& method, const Texts& settings, const nb::object& on_step,
                   Communicator communicator) {
  return tuple_of(call([&](const Context& context) { return train(method, settings_of(settings), context); },
                       communicator, on_step));
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("methods", methods);
  module.def("train", train_by, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  bind(module, "predict", predict);
  bind(module, "predict_images", predict_images);
  bind(module, "search", search);
  bind(module, "search_images", search_images);
  bind(module, "audit", audit);
  bind<Selection>(module, "select", select);
  bind(module, "knn", knn);
  bind(module, "evaluate", evaluate);
  bind(module, "embed", embed);
  bind(module, "export", export_model);
  bind<Report>(module, "report", report);
  bind(module, "check", check);
  bind(module, "match_images", match_images);
  bind(module, "synth", synth);
}

}  // namespace tacit::python
