#include <tilemeans/process_group.hpp>

#include <cstring>

#include "src/base/team.hpp"
#include "src/runtime/machine_share.hpp"

namespace tilemeans {

struct ProcessGroup::State {
  explicit State(Transport* given) : transport(given), team(given) {}

  Transport* transport;
  detail::Team team;
};

ProcessGroup::ProcessGroup(Transport* transport) : state_(std::make_unique<State>(transport)) {}
ProcessGroup::ProcessGroup(ProcessGroup&&) noexcept = default;
ProcessGroup& ProcessGroup::operator=(ProcessGroup&&) noexcept = default;
ProcessGroup::~ProcessGroup() = default;

const Ranks& ProcessGroup::ranks() const noexcept { return state_->team.ranks(); }

Execution ProcessGroup::share_of_machine(const Execution& execution) const {
  return detail::share_of_machine(execution, ranks());
}

void ProcessGroup::run_together(const std::function<void()>& work) {
  state_->team.together(std::cref(work));
}

void ProcessGroup::check() { state_->team.check(); }

Result ProcessGroup::fit(const Input& own_rows, const Options& options) {
  if (state_->transport == nullptr) return tilemeans::fit(own_rows, options);
  check();  // The fit expects every rank to come.
  return detail::fit_together(own_rows, options, *state_->transport);
}

std::int64_t ProcessGroup::sum(std::int64_t value) { return state_->team.sum(value); }
std::int64_t ProcessGroup::sum_before(std::int64_t value) {
  return state_->team.share(value).first;
}
std::int64_t ProcessGroup::maximum(std::int64_t value) { return state_->team.maximum(value); }

void ProcessGroup::gather_bytes(std::span<const std::byte> own, void* all) {
  const std::size_t bytes = own.size() * ranks().count;
  std::vector<std::uint64_t> words((bytes + 7) / 8);
  std::memcpy(reinterpret_cast<std::byte*>(words.data()) + own.size() * ranks().rank, own.data(),
              own.size());
  state_->team.reduce(std::span(words), Reduction::bit_or);
  std::memcpy(all, words.data(), bytes);
}

void ProcessGroup::broadcast_bytes(std::span<std::byte> bytes, int from) {
  state_->team.broadcast(bytes, from);
}

void ProcessGroup::broadcast(std::string& text, int from) { state_->team.broadcast(text, from); }

}  // namespace tilemeans
