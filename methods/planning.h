// What a method is told when `tacit train` has chosen it, and how it makes its own choices.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "run/session.h"

namespace tacit {

// As in "10 minutes".
std::string duration_in_words(double seconds);

// Each choice is a default: it is given after the flags, and so never replaces one.
class Planning {
 public:
  static constexpr int64_t most_epochs = 400;
  static constexpr double default_minutes = 10;

  struct Budget {
    double seconds;
    double gflop;  // That one device can do in that time.
    bool gpu;

    // A network's forward passes sustain less than the peak.
    double inference_gflop() const { return 0.85 * gflop; }
  };
  Planning(Settings& settings, const Dataset& images, const Budget& budget)
      : settings(settings), images(images), budget(budget) {}

  void choose(const std::string& name, const SettingValue& value);
  // Adds a line for the user.
  void say(std::string_view topic, const std::string& reason);
  // For one that learns without labels.
  void say_method(std::string_view name);
  // The value with its reason, which holds only if the plan chose it.
  std::string because(const std::string& name, const std::string& value, const std::string& reason) const;

  const std::vector<std::string>& reasons() const { return reasons_; }

  Settings& settings;
  const Dataset& images;
  const Budget budget;

 private:
  std::set<std::string> chosen_;
  std::vector<std::string> reasons_;
};

// By what one process would have on rank 0's machine, so that ranks change only the speed. All ranks call it together.
Planning::Budget budget_for(double seconds, Settings& flags, const Session& session);

// The default run folder of a command that plans. It depends on no choice of the plan's, so that the same command finds
// its run before anything is timed. `paths` are the settings whose files tell runs apart.
std::filesystem::path folder_of_flags(const std::string& command, Settings flags, const Dataset& images,
                                      const std::vector<std::string>& paths);

}  // namespace tacit
