#include "src/backend/cuda/session.hpp"

#include <chrono>
#include <thread>
#include <utility>

namespace tilemeans::detail {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// About a tenth of a second's work for one multiprocessor.
constexpr double terms_between_marks = 0x1p36;

/// A short wait must not oversleep, and a long one need not take a core.
void rest(Clock::time_point waiting_since) {
  if (Clock::now() - waiting_since < 20ms) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(200us);
  }
}

}  // namespace

Session::Session(const GpuSpec& gpu, std::function<void(std::int64_t)> poll)
    : spec(gpu), poll_(std::move(poll)) {
  start_.record(stream.get());
}

void Session::wait_for(const Event& event) const {
  for (const auto since = Clock::now(); !event.is_reached(); rest(since)) poll_(0);
}

std::int64_t Session::make_mark() {
  marks_[(marks_made_ + 1) % 2].record(stream.get());
  terms_since_mark_ = 0;
  return ++marks_made_;
}

void Session::reach(std::int64_t mark) {
  if (mark <= last_reached_) return;
  wait_for(marks_[mark % 2]);
  seconds_ = marks_[mark % 2].seconds_since(start_);
  last_reached_ = mark;
}

void Session::wait() { reach(make_mark()); }

void Session::pace(double terms) {
  terms_since_mark_ += terms;
  if (terms_since_mark_ >= terms_between_marks * spec.multiprocessors) reach(make_mark() - 1);
}

void Session::drain() const noexcept {
  const DeviceScope scope(spec.ordinal, std::nothrow);
  stream.drain();
  uploads.drain();
}

bool Session::wind_down() noexcept {
  const DeviceScope scope(spec.ordinal, std::nothrow);
  for (const auto since = Clock::now(); !stream.is_idle() && !abandoned_; rest(since)) {
    if (Clock::now() - since < 300ms || !workspace || stream.is_idle()) continue;
    abandoned_ = true;
    try {
      // Every workspace starts with the flag of `LaunchLimits`.
      const OwnedStream beside;
      beside.fill(workspace->data(), sizeof(std::int32_t), 1);
    } catch (const Error&) {
      // Ignored: then the work runs to its end.
    }
  }
  drain();
  return !abandoned_;
}

}  // namespace tilemeans::detail
