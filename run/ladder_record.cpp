#include "run/ladder_record.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/error.h"
#include "io/input_file.h"
#include "io/json.h"
#include "io/output_file.h"

namespace tacit {
namespace {

nlohmann::json number_or_null(const std::optional<double>& number) {
  return number ? nlohmann::json(*number) : nlohmann::json();
}

Rung rung_of(const nlohmann::json& json) {
  const auto number = [&](const char* key) {
    return json.at(key).is_null() ? std::nullopt : std::optional(json.at(key).get<double>());
  };
  return {json.at("name"),     json.at("what"),    number("top1"),   json.at("labels"),
          number("agreement"), json.at("seconds"), json.at("taken"), json.at("reason")};
}

}  // namespace

std::optional<LadderRecord> LadderRecord::read(const std::filesystem::path& run) {
  const std::filesystem::path path = run / file_name();
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return std::nullopt;
  try {
    const nlohmann::json json = parse_json(read_text_within(path, most_settings_bytes), path.string());
    LadderRecord record{.start = json.at("start"), .inputs = json.value("inputs", ""), .ending = json.at("ending")};
    for (const nlohmann::json& rung : json.at("rungs")) record.rungs.push_back(rung_of(rung));
    return record;
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{} is not a ladder that tacit wrote ({}). Remove it, or choose another folder.",
                                 path.string(), error.what()));
  }
}

void LadderRecord::write(const std::filesystem::path& run) const {
  Json json{{"start", start}, {"inputs", inputs}, {"rungs", Json::array()}, {"ending", ending}};
  for (const Rung& rung : rungs) {
    json["rungs"].push_back({{"name", rung.name},
                             {"what", rung.what},
                             {"top1", number_or_null(rung.top1)},
                             {"labels", rung.labels},
                             {"agreement", number_or_null(rung.agreement)},
                             {"seconds", rung.seconds},
                             {"taken", rung.taken},
                             {"reason", rung.reason}});
  }
  AtomicFile file(run / file_name());
  file.write(json_text(json, 2) + "\n");
  file.commit();
}

const Rung* LadderRecord::kept() const {
  const auto last = std::find_if(rungs.rbegin(), rungs.rend(), [](const Rung& rung) { return rung.taken; });
  return last == rungs.rend() ? nullptr : &*last;
}

}  // namespace tacit
