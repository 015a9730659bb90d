// All of tacit's C++ interface.
#pragma once

#include "tacit/commands.h"
#include "tacit/encoder.h"
#include "tacit/kernels.h"
#include "tacit/train.h"
