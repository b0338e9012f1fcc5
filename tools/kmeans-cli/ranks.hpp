#pragma once

// What the ranks of --mpi tell each other, so that rank 0 can speak for all. Every rank must make
// each call. For a single process they cost nothing.

#include <chrono>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include <tilemeans/process_group.hpp>

#include "console.hpp"

namespace tilemeans::cli {

/// Loads the plugin and starts MPI, which ends with the result. Throws `InvalidArgument` if the
/// plugin or MPI is absent.
std::unique_ptr<Transport> start_mpi();

/// Whether `error` is only the news of another rank's.
bool is_from_another_rank(const std::exception& error);

/// "rank 2: text".
std::string from_rank(int rank, const std::string& text);

/// Every rank's `texts`, by rank.
std::vector<std::vector<std::string>> gather_texts(ProcessGroup& group,
                                                   const std::vector<std::string>& texts);

/// Lets ranks that work on their own, for as long as each needs, hear soon of one that has failed.
class RollCall {
 public:
  explicit RollCall(ProcessGroup& group) : group_(group) {}

  /// To be called often during the work; it throws if another rank has failed.
  void answer();
  /// Waits for the others to finish too.
  void finish(const Console& console);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds interval{2};

  ProcessGroup& group_;
  Clock::time_point next_ = Clock::now() + interval;
  std::exception_ptr heard_;
};

}  // namespace tilemeans::cli
