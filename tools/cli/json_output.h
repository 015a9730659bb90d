// What --json prints of each result.
#pragma once

#include <cmath>

#include "commands/audit.h"
#include "commands/check.h"
#include "commands/embed.h"
#include "commands/export.h"
#include "commands/knn.h"
#include "commands/match.h"
#include "commands/predict.h"
#include "commands/report.h"
#include "commands/search.h"
#include "commands/select.h"
#include "commands/synth.h"
#include "commands/train.h"
#include "io/json.h"

namespace tacit::cli {

inline double two_decimals(double value) { return std::round(100 * value) / 100; }

// One line, to standard output.
void print_json(const Json& json);

Json json_of(const TrainingResult& result);
Json json_of(const AutomaticResult& result);
Json json_of(const EvaluationResult& result);
Json json_of(const KnnResult& result);
Json json_of(const EmbedResult& result);
Json json_of(const PredictResult& result);
Json json_of(const SearchResult& result);
Json json_of(const AuditResult& result);
Json json_of(const SelectResult& result);
Json json_of(const MatchResult& result);
Json json_of(const SynthResult& result);
Json json_of(const ExportResult& result);
Json json_of(const ReportResult& result);
Json json_of(const CheckResult& result);

}  // namespace tacit::cli
