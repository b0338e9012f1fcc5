#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <tilemeans/execution.hpp>
#include <tilemeans/export.hpp>
#include <tilemeans/fit.hpp>
#include <tilemeans/transport.hpp>

namespace tilemeans {

/// The processes that run a program around a shared fit. With no transport there is one.
///
/// All ranks make the same collective calls in the same order. Each call first asks whether a rank
/// has failed within `together`, and then throws that error, its message starting with "rank N: ".
/// So no rank waits for one that has left.
class TILEMEANS_API ProcessGroup {
 public:
  /// `transport` must outlive the group.
  explicit ProcessGroup(Transport* transport = nullptr);
  ProcessGroup(ProcessGroup&&) noexcept;
  ProcessGroup& operator=(ProcessGroup&&) noexcept;
  ~ProcessGroup();

  const Ranks& ranks() const noexcept;
  bool alone() const noexcept { return ranks().count == 1; }
  bool leads() const noexcept { return ranks().rank == 0; }

  /// Fills in what `execution` leaves open, so that the ranks on one machine divide its cores,
  /// memory and GPUs among them.
  Execution share_of_machine(const Execution& execution) const;

  // All that follows is collective.

  /// Runs `work`, which may make collective calls. If it throws on any rank, it throws on all.
  /// Within another `together`, call `check` just before it.
  template <class Work>
  void together(Work work) {
    run_together(std::ref(work));  // Allocating could fail on one rank alone.
  }
  /// Throws if another rank has failed.
  void check();

  /// One fit of all ranks' rows, by the rules of <tilemeans/mpi.hpp>.
  Result fit(const Input& own_rows, const Options& options);

  std::int64_t sum(std::int64_t value);
  /// Over the ranks below this one.
  std::int64_t sum_before(std::int64_t value);
  std::int64_t maximum(std::int64_t value);
  bool any(bool value) { return sum(value ? 1 : 0) > 0; }

  /// Every rank's `own`, in rank order.
  template <class T>
  std::vector<T> gather(const T& own) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all(ranks().count);
    gather_bytes(std::as_bytes(std::span(&own, 1)), all.data());
    return all;
  }

  /// Gives all ranks the values of rank `from`. More than 7 bytes must be aligned to 8.
  template <class T>
  void broadcast(std::span<T> values, int from = 0) {
    static_assert(std::is_trivially_copyable_v<T>);
    broadcast_bytes(std::as_writable_bytes(values), from);
  }
  void broadcast(std::string& text, int from = 0);

 private:
  void run_together(const std::function<void()>& work);
  void gather_bytes(std::span<const std::byte> own, void* all);
  void broadcast_bytes(std::span<std::byte> bytes, int from);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilemeans
