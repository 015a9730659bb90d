// The caller's settings, context and images, in the engine's terms.
#pragma once

#include "commands/command.h"
#include "data/sources/image_list.h"
#include "data/view.h"
#include "run/observer.h"
#include "run/settings.h"
#include "run/work_meter.h"
#include "tacit/loader.h"

namespace tacit::v2 {

// Names may have underscores for dashes, and "config" names a file of more. Throws InputError.
tacit::Settings settings_from(SettingSpecs specs, const Settings& given);

// Throws std::invalid_argument, which starts with `name`.
void require_argument(bool condition, const std::string& name, const std::string& rule);
bool is_rgb(const Images& images);
void require_images(const Images& images, const std::string& name);
// An entry for each image, and at least one. Throws std::invalid_argument.
std::vector<ListedImage> listed_images(const ImageList& images, const std::string& name);
// A view without a size takes `fallback`. Throws std::invalid_argument.
std::vector<ViewRecipe> recipes_from(const std::vector<View>& views, ImageSize fallback);

Metrics metrics_of(const Scores& scores);
std::map<std::string, Metrics> parts_of(const Scores& scores);

class Host final : public Observer {
 public:
  explicit Host(Context context) : context_(std::move(context)) {}

  Communicator& world() const;

  void note(const std::string& text) override;
  void warn(const std::string& text) override;
  void progress(const tacit::Progress& progress) override;
  void abandon(const std::string& reason) override;

  void steps_begin() override { stepping_ = true; }
  void steps_end() override { stepping_ = false; }
  int stop_signal() override;
  // Throws Stopped when asked to, unless that would lose steps or leave other ranks waiting.
  void working(const WorkDone& work) override;

  void* cuda_stream() const override { return context_.cuda_stream; }

 private:
  Context context_;
  WorkLines work_lines_{10};
  bool stepping_ = false, stopping_ = false;
};

// Returns run(settings, world, observer), as the program would call it.
template <class Run>
auto call_command(const Command& command, const Settings& given, const Context& context, const Run& run) {
  Host host(context);
  tacit::Settings settings = settings_from(command.settings, given);
  return run(settings, *watch_ranks(settings, host.world(), host), host);
}

}  // namespace tacit::v2
