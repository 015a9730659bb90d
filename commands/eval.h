#pragma once

#include "commands/command.h"
#include "evaluate/evaluation_result.h"

namespace tacit {

Command eval_command();

EvaluationResult run_eval(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
