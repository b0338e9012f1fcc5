#pragma once

#include <sys/types.h>

#include <functional>

namespace tilemeans::testing {

/// A forked copy of this process that runs `body` and exits with what it returns, or with 99 if
/// it throws. It never outlives this object, or this process.
class ChildProcess {
 public:
  explicit ChildProcess(const std::function<int()>& body);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t id() const { return id_; }
  /// The exit status, or minus the signal that ended it.
  int wait();

 private:
  pid_t id_;
};

}  // namespace tilemeans::testing
