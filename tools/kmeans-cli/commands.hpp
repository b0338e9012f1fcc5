#pragma once

#include "arguments.hpp"
#include "console.hpp"
#include "ranks.hpp"

namespace tilemeans::cli {

/// With --mpi, the call must be within `group.together`.
void run_fit(const Arguments& arguments, Console& console, ProcessGroup& group);
void run_predict(const Arguments& arguments, Console& console);
void run_sweep(const Arguments& arguments, Console& console);
void run_plan(const Arguments& arguments, Console& console);
void run_generate(const Arguments& arguments, Console& console);
void run_devices(const Arguments& arguments, Console& console);

}  // namespace tilemeans::cli
