// --profile: the time of each op of a step, as tables and as a Chrome trace.
#pragma once

#include "engine/profiler.h"
#include "run/session.h"

namespace tacit {

SettingSpec profile_setting();

// What to compile the step for in place of the session's back end, or null without --profile. It is refused on a GPU.
std::unique_ptr<Profiler> open_profiler(Settings& settings, const Session& session);

// Tells the observer rank 0's times, and writes its trace into `folder`, or if that is empty the working directory.
void report_profile(const Profiler& profiler, const Trace& trace, const Session& session,
                    const std::filesystem::path& folder);

}  // namespace tacit
