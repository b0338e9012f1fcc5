#include "src/base/team.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include <tilemeans/error.hpp>

#include "kernels/common/portable.hpp"

namespace tilemeans::detail {
namespace {

/// A rank's error as the others hear of it. Its size is fixed, so sending it allocates nothing.
struct Notice {
  ErrorKind kind = ErrorKind::unknown;
  std::int64_t minimum_bytes = 0;
  std::array<char, 2048> message{};
};

Notice notice_of_current_exception() noexcept {
  Notice notice;
  const auto say = [&](const char* text) {
    std::strncpy(notice.message.data(), text, notice.message.size() - 1);
  };
  try {
    throw;
  } catch (const Error& error) {
    notice.kind = error.kind();
    if (const auto* shortage = dynamic_cast<const OutOfMemory*>(&error))
      notice.minimum_bytes = shortage->minimum_bytes();
    say(error.what());
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) notice.kind = ErrorKind::host_out_of_memory;
    say(error.what());
  } catch (...) {
    say("an exception of unknown type");
  }
  return notice;
}

[[noreturn]] void throw_notice(const Notice& notice, int rank) {
  std::string message = notice.message.data();
  if (!message.starts_with("rank ")) message = "rank " + std::to_string(rank) + ": " + message;
  switch (notice.kind) {
    case ErrorKind::invalid_argument: throw InvalidArgument(message);
    case ErrorKind::bad_input: throw BadInput(message);
    case ErrorKind::io: throw IoError(message);
    case ErrorKind::host_out_of_memory:
    case ErrorKind::device_out_of_memory:
      throw OutOfMemory(notice.kind, message, notice.minimum_bytes);
    case ErrorKind::device_fault: throw DeviceFault(message);
    case ErrorKind::device_unavailable: throw DeviceUnavailable(message);
    case ErrorKind::launch_failure: throw LaunchFailure(message);
    case ErrorKind::cancelled: throw Cancelled(message);
    case ErrorKind::unknown: break;
  }
  throw Error(ErrorKind::unknown, message);
}

/// Its own inverse. It maps floating-point order to that of signed integers.
double reordered(double value) {
  const std::uint64_t bits = bits_of(value);
  return double_from_bits(bits >> 63 != 0 ? bits ^ (~std::uint64_t{0} >> 1) : bits);
}

}  // namespace

int Team::first_failed_rank(bool failed) {
  std::uint64_t vote = failed ? ranks_.count - ranks_.rank : 0;
  transport_->all_reduce({&vote, 1}, Reduction::signed_max);
  return ranks_.count - static_cast<int>(vote);
}

void Team::check() {
  if (alone()) return;
  const int failed = first_failed_rank(false);
  if (failed == ranks_.count) return;
  Notice notice;
  const std::span bytes = std::as_writable_bytes(std::span(&notice, 1));
  std::ranges::fill(bytes, std::byte{0});
  send_pieces(bytes, Reduction::bit_or);
  failure_is_shared_ = true;
  throw_notice(notice, failed);
}

void Team::share_failure() {
  if (alone() || std::exchange(failure_is_shared_, false)) return;
  Notice notice = notice_of_current_exception();
  const std::span bytes = std::as_writable_bytes(std::span(&notice, 1));
  if (first_failed_rank(true) != ranks_.rank) std::ranges::fill(bytes, std::byte{0});
  send_pieces(bytes, Reduction::bit_or);
}

void Team::send_pieces(std::span<std::byte> bytes, Reduction reduction) {
  auto* const words = reinterpret_cast<std::uint64_t*>(bytes.data());
  const std::int64_t whole = std::ssize(bytes) / 8;
  for (std::int64_t done = 0; done < whole; done += piece_words) {
    transport_->all_reduce({words + done, words + std::min(whole, done + piece_words)}, reduction);
  }
  if (const std::span rest = bytes.subspan(8 * whole); !rest.empty()) {
    std::uint64_t last = 0;
    std::memcpy(&last, rest.data(), rest.size());
    transport_->all_reduce({&last, 1}, reduction);
    std::memcpy(rest.data(), &last, rest.size());
  }
}

void Team::reduce_bytes(std::span<std::byte> bytes, Reduction reduction) {
  if (alone()) return;
  check();
  send_pieces(bytes, reduction);
}

void Team::broadcast_bytes(std::span<std::byte> bytes, int from) {
  if (ranks_.rank != from) std::ranges::fill(bytes, std::byte{0});
  reduce_bytes(bytes, Reduction::bit_or);
}

void Team::broadcast(std::string& text, int from) {
  if (alone()) return;
  const std::int64_t size = sum(ranks_.rank == from ? std::ssize(text) : 0);
  std::vector<std::uint64_t> words(size / 8 + 1);  // Aligned, as a string's bytes need not be.
  if (ranks_.rank == from) std::memcpy(words.data(), text.data(), size);
  fill_in(std::span(words));
  text.assign(reinterpret_cast<const char*>(words.data()), size);
}

void Team::take_maximums(std::span<double> values) {
  if (alone()) return;
  std::ranges::transform(values, values.begin(), reordered);
  reduce(values, Reduction::signed_max);
  std::ranges::transform(values, values.begin(), reordered);
}

void Team::take_minimums(std::span<double> values) {
  for (double& value : values) value = -value;
  take_maximums(values);
  for (double& value : values) value = -value;
}

double Team::maximum(double value) {
  take_maximums({&value, 1});
  return value;
}

std::int64_t Team::maximum(std::int64_t value) {
  reduce(std::span(&value, 1), Reduction::signed_max);
  return value;
}

std::int64_t Team::sum(std::int64_t value) {
  reduce(std::span(&value, 1), Reduction::sum);
  return value;
}

Team::Share Team::share(std::int64_t count) {
  if (alone()) return {0, count};
  std::vector<std::int64_t> counts(ranks_.count);
  counts[ranks_.rank] = count;
  fill_in(std::span(counts));
  Share share;
  for (int rank = 0; rank < ranks_.count; ++rank) {
    if (rank == ranks_.rank) share.first = share.total;
    share.total += counts[rank];
  }
  return share;
}

}  // namespace tilemeans::detail
