#pragma once

// Python workers that share a fit, over an all-reduce that is written in Python.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <exception>
#include <span>
#include <stop_token>
#include <string>
#include <utility>

#include <tilemeans/error.hpp>
#include <tilemeans/process_group.hpp>
#include <tilemeans/transport.hpp>

namespace tilemeans::python {

class PythonTransport final : public Transport {
 public:
  /// `all_reduce(words, reduction)` combines an int64 array in place. This is collective.
  PythonTransport(nanobind::callable all_reduce, int rank, int count);

  Ranks ranks() const override { return ranks_; }
  void all_reduce(std::span<std::uint64_t> words, Reduction reduction) override;

  /// Returns `use()`. Once that has thrown, others may have left, so every later call throws too.
  template <class Use>
  auto last_if_it_throws(const Use& use) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      return use();
    } catch (const nanobind::python_error& error) {
      // Python can take its exception back only once.
      failure_ =
          std::make_exception_ptr(IoError(std::string("the workers lost touch: ") + error.what()));
      throw;
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
  }

 private:
  void find_place_on_machine();

  nanobind::callable all_reduce_;
  Ranks ranks_;
  std::exception_ptr failure_;
};

/// Serves one fit.
struct Group {
  Group(nanobind::callable all_reduce, int rank, int count)
      : transport(std::move(all_reduce), rank, count), processes(&transport) {}

  PythonTransport transport;
  ProcessGroup processes;
  std::stop_source stop;
};

void bind_group(nanobind::module_& module);

}  // namespace tilemeans::python
