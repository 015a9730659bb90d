#include "methods/distill/distill.h"

#include <fmt/core.h>

#include <chrono>

#include "data/permutation.h"
#include "dist/together.h"
#include "methods/common/adaptation.h"
#include "methods/common/data_kind.h"
#include "methods/common/student.h"
#include "methods/distill/plan.h"
#include "methods/distill/recipe.h"
#include "methods/inherit.h"
#include "run/config_file.h"
#include "run/same_data.h"
#include "train/run_defaults.h"
#include "train/run_record.h"
#include "train/step_time.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// A flag outranks what a config file says of the run's length.
void settle_length(Settings& settings) {
  for (const char* length : {"epochs", "steps"}) {
    if (settings.given_as_flag("minutes") && settings.given_as_flag(length)) {
      throw InputError(fmt::format("--minutes and --{} both set the length of the run. Give one.", length));
    }
    if (settings.given_as_flag("minutes")) settings.forget(length);
    if (settings.given_as_flag(length)) settings.forget("minutes");
  }
  if (!settings.flag("fake")) return;
  if (settings.given("minutes") || !has_live_teacher(settings)) {
    throw InputError("--fake has no images to plan --minutes for, or to store features of. Leave one out.");
  }
}

// A student reads images of its teacher's kind as that does.
void give_pixels_of(const ModelSpec& teacher, const Dataset& images, Settings& settings) {
  if (settings.given("bands") || !reads_such_images(teacher, images.band_census().usual)) return;
  settings.give("bands", bands_text(teacher.pixels), "the teacher's --bands");
  settings.inherit(teacher.settings(), "the teacher's", {"pixel-range"});
}

// All that comes before the training loop: finding the run, its teacher and its plan.
class Launch {
 public:
  Launch(Method method, Settings& settings, Watchdog& world, Observer& observer)
      : method_(std::move(method)), settings_(settings), world_(world), observer_(observer) {}

  // `handed` takes the place of --teacher.
  TrainingResult run(const std::shared_ptr<const FrozenTeacher>& handed) {
    together(world_, [&] { settle_length(settings_); });
    if (settings_.flag("fake")) {
      read_teacher();
      together(world_, [&] { teacher_->read_pixels_as(settings_); });
    } else {
      find_run();
      if (!begun_ || !take_kept_teacher(handed != nullptr)) {
        handed ? take_handed(*handed) : read_teacher();
        prepare();
      }
    }
    return train_or_resume(taught_by(teacher_), settings_, world_, observer_);
  }

 private:
  Method taught_by(const std::shared_ptr<const FrozenTeacher>& teacher) const {
    Method method = method_;
    method.open = [data = data_](Settings&) { return data; };
    method.resolve = [teacher](Settings& settings, const Splits& data, Ranks ranks) {
      return resolve_distillation(settings, data, ranks, teacher);
    };
    return method;
  }

  // A run that has begun keeps the choices of its first launch.
  void find_run() {
    data_ = open_on_all_ranks(world_, "--data", [&] { return method_.open(settings_); });
    SettingTexts recorded;
    together(world_, [&] {
      settings_.give("logdir", folder_of_flags("distill", settings_, *data_.train, {"teacher", "init"}), "--logdir");
      run_ = settings_.path("logdir");
      if (world_.ranks().rank == 0) recorded = settings_of_run(method_, run_);
    });
    broadcast(world_, recorded);
    begun_ = recorded.contains("teacher-digest");
    if (!begun_) return;
    together(world_, [&] {
      if (settings_.given("teacher-digest")) require_digest(recorded.at("teacher-digest"));
      settings_.inherit(
          recorded, "the run's",
          {"teacher-digest", "teaching", "targets", "teacher-size", "teacher-images", "minutes", "epochs", "steps",
           "batch", "arch", "arch-options", "width", "stem", "image-size", "bands", "pixel-range"});
    });
  }

  // What a kept teacher must have been kept for.
  std::string use() const {
    Settings settings = settings_;
    PixelFormat format;
    if (settings.given("bands")) format.stored_bands = data_.train->band_census().usual.count;
    override_format(format, settings);
    const std::string pixels =
        format == PixelFormat() ? "" : fmt::format(" {} {}", bands_text(format), ranges_text(format.ranges));
    if (has_live_teacher(settings)) return "live" + pixels;
    return fmt::format("{:016x} {} {}{}", data_.train->fingerprint(),
                       to_string(resolve_size(settings, "teacher-size", {1, 1})), settings.integer("teacher-images", 0),
                       pixels);
  }

  void require_digest(const std::string& digest) {
    settings_.give("teacher-digest", digest, "the teacher's digest");
    if (settings_.text("teacher-digest") == digest) return;
    throw InputError(begun_ ? fmt::format("--logdir {} holds a run that learns from another teacher. Name that one, "
                                          "or choose another folder.",
                                          run_.string())
                            : fmt::format("--teacher has the digest {}, and {} is another. Leave that out.", digest,
                                          settings_.origin("teacher-digest")));
  }

  void read_teacher() {
    if (!settings_.given("teacher")) {
      throw Shared<InputError>(fmt::format(
          "--teacher is missing{}. Name a run, a file of weights, dinov2-small or hf:OWNER/REPO.",
          begun_ ? fmt::format(", and {} has none for these images and settings", teacher_file_in(run_).string())
                 : ""));
    }
    teacher_ = std::make_shared<FrozenTeacher>(load_teacher(settings_, world_, observer_));
    together(world_, [&] { require_digest(teacher_->digest); });
  }

  void take_handed(const FrozenTeacher& handed) {
    teacher_ = std::make_shared<FrozenTeacher>(handed);
    settings_.give("teaching", "stored", "--teaching");
    together(world_, [&] { require_digest(teacher_->digest); });
  }

  // The name that the run began with stands for the weights that it had then, and a file that is gone for what it
  // held. Any other --teacher is read, and must be those weights.
  bool take_kept_teacher(bool handed) {
    std::optional<FrozenTeacher> kept = kept_teacher(run_, world_, observer_);
    if (!kept || kept->use != use() || kept->digest != settings_.text("teacher-digest")) return false;
    std::string recorded;
    bool stands = true;
    together(world_, [&] {
      if (world_.ranks().rank != 0) return;
      std::optional<Settings> config = settings_in_config(run_ / "config.json", training_settings(method_));
      if (config) recorded = config->path("teacher");
      if (handed || !settings_.given("teacher")) return;
      const std::string name = hub_name_of_teacher(settings_);
      const fs::path file = fs::absolute(settings_.text("teacher")).lexically_normal();
      std::error_code absent;
      stands = name.empty() ? file == recorded && !fs::exists(file, absent) : name == kept->name || name == recorded;
    });
    broadcast(world_, recorded);
    if (!on_all_ranks(world_, stands))
      read_teacher();
    else if (!recorded.empty())
      settings_.resolve_as("teacher", recorded);
    teacher_ = std::make_shared<FrozenTeacher>(std::move(*kept));
    return true;
  }

  // The student's model follows from any --init, as the training will find again.
  void take_start(Observer& silence) {
    if (!settings_.given("init")) adopt_logdir(method_, settings_, world_);
    find_hub_start(settings_, "init", world_, observer_);
    const StartingWeights start = load_starting_weights(settings_, "init", world_, silence);
    give_run_defaults(method_, start, data_, settings_, world_);
    if (settings_.given("init")) settings_.inherit(start.run.model.settings(), "the weights'", {"image-size"});
  }

  // Plans a new run, and puts the teacher into the run folder. All that can be refused is, before the teacher works.
  void prepare() {
    Observer silence;  // The training will say it all again.
    if (teacher_->network) together(world_, [&] { give_pixels_of(*teacher_->network, *data_.train, settings_); });
    take_start(silence);
    together(world_, [&] { teacher_->read_pixels_as(settings_); });
    const auto start = std::chrono::steady_clock::now();
    const bool timed = !settings_.given("epochs") && !settings_.given("steps");
    if (timed) settings_.give("minutes", to_text(Planning::default_minutes), "--minutes");
    Settings device = settings_;
    Planning plan(settings_, *data_.train,
                  budget_for(60 * device.real("minutes", 0), settings_, Session(device, world_, silence)));
    if (!begun_) together(world_, [&] { plan_teaching(plan, *teacher_); });

    const std::shared_ptr<FrozenTeacher> planned = in_planned_form();
    const Recipe recipe = checked_recipe(planned);
    if (timed && teacher_->network && !planned->network) time_steps(recipe, 0.01);  // To see that a step fits.
    const size_t said = plan.reasons().size();
    for (const std::string& reason : plan.reasons()) observer_.note(reason);

    fill_and_keep(*planned);
    teacher_ = planned;
    if (!timed) return;
    // Only now, as steps towards features that are all zero run faster than real ones.
    const double step_seconds = time_steps(recipe, std::clamp(plan.budget.seconds / 100, 0.1, 3.));
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    plan_length(plan, recipe, *teacher_, step_seconds, gather(world_, std::vector{spent.count()}).front());
    observer_.note(plan.reasons().at(said));
  }

  double time_steps(const Recipe& recipe, double seconds) {
    Observer silence;
    Settings device = settings_;
    Session session(device, world_, silence);
    session.saving = memory_saving_of(device);
    return seconds_per_step(session, recipe, seconds);
  }

  // Features that are yet to be computed are zeros.
  std::shared_ptr<FrozenTeacher> in_planned_form() {
    std::shared_ptr<FrozenTeacher> planned = teacher_;
    together(world_, [&] {
      if (has_live_teacher(settings_) && (settings_.given("teacher-images") || !teacher_->network)) {
        throw InputError("--teacher-images is for --teaching stored, and a live teacher sees all. Leave it out.");
      }
      if (has_live_teacher(settings_) || !teacher_->network) return;
      const auto images = draw_indices(data_.train->size(), Settings(settings_).integer("teacher-images", INT32_MAX),
                                       Random(0, "taught images"));
      planned = std::make_shared<FrozenTeacher>(FrozenTeacher{teacher_->name, teacher_->digest});
      planned->store(Array(DType::f32, {std::ssize(images), teacher_->width()}), images);
    });
    planned->use = use();
    return planned;
  }

  // Throws what the training would, of the settings and of the run folder.
  Recipe checked_recipe(const std::shared_ptr<const FrozenTeacher>& teacher) {
    const Method method = taught_by(teacher);
    Settings trial = settings_;
    trial.integer("seed", 0);
    Recipe recipe{};
    together(world_, [&] { recipe = fitted_recipe(method, trial, data_, world_.ranks()); });
    Observer silence;
    const RunRecord record(method, recipe, trial, world_, silence, {});
    return recipe;
  }

  void fill_and_keep(FrozenTeacher& planned) {
    // A launch may have ended between the teacher's work and the run's start.
    Observer silence;
    std::optional<FrozenTeacher> kept = begun_ ? std::nullopt : kept_teacher(run_, world_, silence);
    if (kept && kept->use == planned.use && kept->digest == planned.digest) {
      planned = std::move(*kept);
      return;
    }
    std::optional<RunFolder> lock;
    together(world_, [&] {
      if (world_.ranks().rank != 0) return;
      std::error_code error;
      if (!begun_ && !kept && fs::exists(teacher_file_in(run_), error)) {
        throw InputError(fmt::format("--logdir {} holds a {} that this command did not write. Choose another folder.",
                                     run_.string(), teacher_file_in({}).string()));
      }
      if (fs::create_directories(run_, error); error) {
        throw InputError(
            fmt::format("--logdir {} cannot be written: {}. Choose another folder.", run_.string(), error.message()));
      }
      lock.emplace(run_, Retention{});
    });
    if (teacher_->network && !planned.network) {
      Settings device = settings_;
      const ImageSize size = resolve_teacher_size(device, *teacher_->network);
      const Session session(device, world_, observer_);
      fill_features(planned, *teacher_, session, data_.train, size, run_);
    }
    if (lock) keep_teacher(planned, run_);
  }

  const Method method_;
  Settings& settings_;
  Watchdog& world_;
  Observer& observer_;
  Splits data_;
  fs::path run_;
  bool begun_ = false;
  std::shared_ptr<FrozenTeacher> teacher_;
};

SettingSpecs distill_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {"teacher", path, execution, "The frozen network to learn from: anything that --load takes, as in dinov2-small"},
      {"minutes", real, result,
       "How long to take, with the teacher's time (10, unless --epochs or --steps); the first launch turns it into "
       "--steps",
       1e-3, 1e6},
      {.name = "teaching",
       .type = text,
       .role = result,
       .help = "Run the teacher on the student's view at every step, or once on each image; default: by the budget",
       .choices = {"live", "stored"}},
      {.name = "targets",
       .type = text,
       .role = result,
       .help = "The teacher's pooled features (the default), or a live Vision Transformer's patch tokens",
       .choices = {"features", "patches"}},
      {"teacher-size", text, result, "N or HxW: the size of the teacher's images; default: by the budget"},
      {"teacher-images", integer, result, "How many images get stored features, and are learnt; default: by the budget",
       2},
      {"teacher-digest", text, result, "Refuse a teacher whose weights have another digest; a run records its own"},
      data_kind_setting()};
}

}  // namespace

Method distill_method() {
  Method method{{"distill", joined({distill_settings(), optimizer_settings(), adaptation_settings(), model_settings()}),
                 [](Settings& settings, const Splits& data, Ranks ranks) {
                   return resolve_distillation(settings, data, ranks, nullptr);
                 }}};
  method.summary = "Teach a small network the features of a frozen one, on images without labels";
  method.examples =
      "  tacit distill --teacher dinov2-small --data photos/\n"
      "  tacit distill --teacher dinov2-small --arch resnet18 --width 0.25 --minutes 10 --data cifar-10-batches-bin";
  method.run = [](const Method& self, Settings& settings, Watchdog& world, Observer& observer) {
    return Launch(self, settings, world, observer).run(nullptr);
  };
  return method;
}

Method distill_method_on(const Features& features) {
  Method method = distill_method();
  method.run = [handed = std::make_shared<const FrozenTeacher>(teacher_of_features(features))](
                   const Method& self, Settings& settings, Watchdog& world, Observer& observer) {
    return Launch(self, settings, world, observer).run(handed);
  };
  return method;
}

}  // namespace tacit
