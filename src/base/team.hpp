#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <type_traits>

#include <tilemeans/transport.hpp>

namespace tilemeans::detail {

/// The processes that share a call. With no transport there is one, and nothing here costs
/// anything.
///
/// All ranks make the same collective calls in the same order. Each call starts by asking whether a
/// rank has failed, and then throws that rank's error, so no rank waits for one that has left.
/// Ranks retry a `Ladder::step` on their own, so there is no collective call inside one.
class Team {
 public:
  /// The most words in one message.
  static constexpr std::int64_t piece_words = 1 << 17;

  explicit Team(Transport* transport = nullptr)
      : transport_(transport), ranks_(transport != nullptr ? transport->ranks() : Ranks{}) {}

  const Ranks& ranks() const { return ranks_; }
  bool alone() const { return ranks_.count == 1; }
  bool leads() const { return ranks_.rank == 0; }

  /// Runs `work`, which may make collective calls. If it throws on any rank, it throws on all.
  /// Within another `together`, call `check` just before it.
  template <class Work>
  auto together(Work work) {
    try {
      if constexpr (std::is_void_v<decltype(work())>) {
        work();
        check();
      } else {
        auto result = work();
        check();
        return result;
      }
    } catch (...) {
      share_failure();
      throw;
    }
  }

  /// Throws if another rank has failed.
  void check();

  /// Element by element, in place, for any 64-bit type. Floating-point values can only be filled
  /// in.
  template <class Word>
  void reduce(std::span<Word> words, Reduction reduction) {
    static_assert(sizeof(Word) == 8);
    reduce_bytes(std::as_writable_bytes(words), reduction);
  }
  /// Fills in the bytes that this rank left 0 and another did not.
  template <class T>
  void fill_in(std::span<T> values) {
    reduce_bytes(std::as_writable_bytes(values), Reduction::bit_or);
  }
  template <class T>
  void broadcast(std::span<T> values, int from = 0) {
    broadcast_bytes(std::as_writable_bytes(values), from);
  }
  void broadcast(std::string& text, int from = 0);

  /// Element by element, in place; none is NaN.
  void take_maximums(std::span<double> values);
  void take_minimums(std::span<double> values);

  double maximum(double value);
  std::int64_t maximum(std::int64_t value);
  std::int64_t sum(std::int64_t value);
  bool any(bool value) { return sum(value ? 1 : 0) > 0; }

  /// Where this rank's `count` items stand when all ranks' are laid end to end.
  struct Share {
    std::int64_t first = 0;
    std::int64_t total = 0;
  };
  Share share(std::int64_t count);

 private:
  void reduce_bytes(std::span<std::byte> bytes, Reduction reduction);
  void broadcast_bytes(std::span<std::byte> bytes, int from);
  void send_pieces(std::span<std::byte> bytes, Reduction reduction);
  int first_failed_rank(bool failed);
  /// Called while this rank's exception is being handled.
  void share_failure();

  Transport* transport_;
  Ranks ranks_;
  bool failure_is_shared_ = false;
};

}  // namespace tilemeans::detail
