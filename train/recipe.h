// What a way of learning gives the one training loop: its data, its step and its scores. The loop
// gives it ranks, precision, checkpoints, resuming and logs.
#pragma once

#include "engine/optimizer.h"
#include "engine/schedule.h"
#include "run/checkpoint.h"
#include "train/step_inputs.h"
#include "train/verdict.h"

namespace tacit {

// The name of a metric that the verdict reads if a step has it: how many directions or prototypes a teacher's targets
// take. A collapse gives 1.
inline constexpr const char* variety_metric = "target_variety";

struct TracedStep {
  NamedTensors metrics;  // Scalars for this rank's rows, starting with "loss".
  Update update;
};

// A method's state on one device. All ranks call its functions together, with no step in flight.
class Learner {
 public:
  virtual ~Learner() = default;

  // May be called more than once, each time with a new graph.
  virtual TracedStep trace_step(StepInputs& inputs, const Tensor& rate) = 0;
  // None where there is nothing to score with.
  virtual Scores score(const Session& session) const = 0;
  // Of a pretrained trunk by itself, where `score` goes through a head that may be new.
  virtual Scores trunk_scores(const Session& /*session*/) const { return {}; }
  // What simple means without a network score, for comparison. An error must be below the first of them.
  virtual Scores baselines(const Session& /*session*/) const { return {}; }
  // The variables of the recipe's model, if they are trained.
  virtual const Parameters* encoder() const { return nullptr; }
  // For TensorBoard, each 8-bit [height, width, 3]. With none, it shows the first views of the step.
  virtual NamedArrays pictures(const Session& /*session*/) const { return {}; }
  // Added to the checkpoint of the last step, be it the schedule's or that of --max-steps. They must be a
  // function of the state and the data. Resuming ignores them.
  virtual NamedArrays derived_tensors(const Session& /*session*/) const { return {}; }
};

// What a network that knows nothing scores.
struct Chance {
  double loss = 0;        // 0 if that is not known.
  int64_t from_step = 0;  // Before this step, the loss cannot be held against it.
  std::string metric = "loss";
  bool is_collapse = false;  // A loss that stays there means that the outputs have gone flat.
};

// A text file that each rank adds rows to. Resuming drops the rows of the steps that are taken again.
struct RankLog {
  std::filesystem::path path;  // This rank's; relative to the run folder, or absolute.
  std::string header;
  std::function<std::string(const Progress&)> row;     // Without its newline; empty for no row.
  std::function<int64_t(const std::string&)> step_of;  // The step that gave this row.
};

struct SavePoint {
  int64_t epoch;    // That ends here, counted from 1; 0 inside an epoch.
  bool best;        // No earlier epoch had so low a mean loss.
  bool best_score;  // Nor, with `score_epochs`, so high a first score.
  bool last;        // This is the schedule's last step, or that of --max-steps.
};

// A method with every setting resolved.
struct Recipe {
  Splits data;  // Empty for --fake.
  std::vector<Stream> streams;
  RateSchedule schedule;
  std::vector<std::string> summary;  // Lines that tell the user what was chosen.
  std::function<std::unique_ptr<Learner>(State&, DType precision)> make_learner;

  // The rest is optional.
  ModelSpec model;
  DatasetPtr labelled;  // The images that vote on the classes of others, in a run without a classifier.
  Chance chance;
  // The run is cut into a phase of equal length for each, in which every view's sides have that share of their size.
  std::vector<double> view_scales;
  std::string how_scored;            // For the user, where that is not plain.
  std::vector<std::string> classes;  // That the run is taught.
  int64_t score_epochs = 0;          // Scores after every so many epochs too,
  int64_t score_steps = 0;           // or steps.
  std::optional<RankLog> rank_log;
  // More names for a checkpoint, relative to the run folder or absolute. With this, every epoch's end is saved.
  std::function<std::vector<std::filesystem::path>(const SavePoint&)> checkpoint_names;
  // In place of `data` and `streams`, for a method that reads through `StepInputs::prepared`.
  struct OwnData {
    int64_t batch;
    std::string fingerprint;  // Empty for --fake.
  };
  std::optional<OwnData> own_data;

  // What --batch sets, and images a second count.
  int64_t batch() const { return own_data ? own_data->batch : streams.front().batch; }
  int phases() const { return std::max(static_cast<int>(view_scales.size()), 1); }
  int phase_at(int64_t step) const {
    return std::min(static_cast<int>(step * phases() / schedule.total_steps()), phases() - 1);
  }
};

// The part of a method that the loop needs.
struct Trainable {
  std::string name;
  SettingSpecs settings;  // Beside those of `training_settings`.
  // Throws InputError.
  std::function<Recipe(Settings& settings, const Splits& data, Ranks ranks)> resolve;

  // The rest is optional.
  std::string start_flag = "init";  // The setting that names the weights to start from.
  std::function<Splits(Settings&)> open = open_data;
  // Gives a new run the defaults that follow from the weights that it starts from, once --adapt is known.
  std::function<void(const Checkpoint& start, Settings&)> start_from;
  // Settings whose defaults follow from the ranks or the start. A run that has begun keeps its first launch's.
  std::vector<std::string> kept;
  // Where `open` gives none: the images that decide how pixels are read. It may return null.
  std::function<DatasetPtr(Settings&)> own_images;
  std::function<Explanation(const HealthCheck&, const std::string& metric)> explain = explain_verdict;
};

}  // namespace tacit
