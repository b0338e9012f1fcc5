#include "src/python/group.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <tilemeans/error.hpp>

#include "src/python/arrays.hpp"

namespace tilemeans::python {
namespace {

namespace nb = nanobind;

using Words = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

struct Place {
  std::array<char, 256> machine{};
  std::array<cpu_set_t, 8> cores{};  // One cpu_set_t is refused above 1,024 CPUs.

  static constexpr int most_cores = 8 * sizeof cores;
  bool may_use(int core) const { return CPU_ISSET_S(core, sizeof cores, cores.data()); }
};

ErrorKind kind_named(std::string_view name) {
  for (int index = 0; index <= static_cast<int>(ErrorKind::cancelled); ++index) {
    if (const auto kind = static_cast<ErrorKind>(index); to_string(kind) == name) return kind;
  }
  return ErrorKind::unknown;
}

/// Makes the others' next collective call throw.
void announce_failure(Group& group, std::string_view kind, const std::string& message) {
  try {
    group.transport.last_if_it_throws(
        [&] { group.processes.together([&] { throw Error(kind_named(kind), message); }); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): Python raises its own.
  }
}

}  // namespace

PythonTransport::PythonTransport(nb::callable all_reduce, int rank, int count)
    : all_reduce_(std::move(all_reduce)), ranks_{.rank = rank, .count = count} {
  find_place_on_machine();
}

void PythonTransport::all_reduce(std::span<std::uint64_t> words, Reduction reduction) {
  last_if_it_throws([&] {
    const nb::gil_scoped_acquire acquire;
    // A copy, since a traceback or an unfinished request may keep the array.
    const nb::object array = to_array(std::vector<std::int64_t>(words.begin(), words.end()));
    all_reduce_(array, reduction);
    std::copy_n(nb::cast<Words>(array).data(), words.size(), words.begin());
  });
}

void PythonTransport::find_place_on_machine() {
  Place own;
  ::gethostname(own.machine.data(), own.machine.size() - 1);
  ::sched_getaffinity(0, sizeof own.cores, own.cores.data());
  const std::vector<Place> places = ProcessGroup(this).gather(own);

  std::vector<int> users(Place::most_cores);
  ranks_.local_count = 0;
  for (int rank = 0; rank < ranks_.count; ++rank) {
    if (places[rank].machine != own.machine) continue;
    if (rank == ranks_.rank) ranks_.local_rank = ranks_.local_count;
    ++ranks_.local_count;
    for (int core = 0; core < Place::most_cores; ++core) {
      if (own.may_use(core) && places[rank].may_use(core)) ++users[core];
    }
  }
  ranks_.ranks_per_core = std::ranges::max(users);
}

void bind_group(nb::module_& module) {
  nb::enum_<Reduction>(module, "Reduction")
      .value("sum", Reduction::sum)
      .value("bit_or", Reduction::bit_or)
      .value("signed_max", Reduction::signed_max);

  nb::class_<Group>(module, "Group")
      .def(nb::init<nb::callable, int, int>())
      .def("check",
           [](Group& self) { self.transport.last_if_it_throws([&] { self.processes.check(); }); })
      .def("sum",
           [](Group& self, std::int64_t value) {
             return self.transport.last_if_it_throws([&] { return self.processes.sum(value); });
           })
      .def("announce_failure", &announce_failure)
      .def("cancel", [](Group& self) { self.stop.request_stop(); });
}

}  // namespace tilemeans::python
