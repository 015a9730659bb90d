#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands/command.h"

namespace tacit {

Command export_command();

struct ExportResult {
  std::string format;
  int64_t features = 0;
  std::filesystem::path out;
  std::vector<std::string> outputs;  // Of an ONNX model, in order.
};
ExportResult run_export(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
