#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <tilemeans/export.hpp>

namespace tilemeans {

enum class ErrorKind {
  unknown,
  invalid_argument,
  bad_input,
  io,
  host_out_of_memory,
  device_out_of_memory,
  device_fault,
  device_unavailable,
  launch_failure,
  cancelled,
};

/// The enumerator's name, such as "device_fault".
TILEMEANS_API std::string_view to_string(ErrorKind kind) noexcept;

/// What is known about the call that failed.
struct FailedCall {
  std::string name{};  ///< Such as "cudaMallocAsync"; empty if no call failed.
  int code = 0;        ///< The status that it returned.
  std::optional<int> device{};
  std::optional<std::int64_t> requested_bytes{};
  std::optional<std::int64_t> free_bytes{};
};

/// Base of every exception that the library throws.
class TILEMEANS_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, FailedCall call = {})
      : std::runtime_error(message), kind_(kind), call_(std::move(call)) {}

  ErrorKind kind() const noexcept { return kind_; }
  const FailedCall& call() const noexcept { return call_; }

 private:
  ErrorKind kind_;
  FailedCall call_;
};

/// An option is out of range, or does not suit the data's shape.
class TILEMEANS_API InvalidArgument : public Error {
 public:
  explicit InvalidArgument(const std::string& message)
      : Error(ErrorKind::invalid_argument, message) {}
};

/// The contents of the data, a model or a checkpoint cannot be used.
class TILEMEANS_API BadInput : public Error {
 public:
  explicit BadInput(const std::string& message) : Error(ErrorKind::bad_input, message) {}
};

/// The operating system refused a read or a write.
class TILEMEANS_API IoError : public Error {
 public:
  explicit IoError(const std::string& message, FailedCall call = {})
      : Error(ErrorKind::io, message, std::move(call)) {}
};

/// No plan fits. `kind()` tells host from device.
class TILEMEANS_API OutOfMemory : public Error {
 public:
  OutOfMemory(ErrorKind kind, const std::string& message, std::int64_t minimum_bytes,
              FailedCall call = {})
      : Error(kind, message, std::move(call)), minimum_bytes_(minimum_bytes) {}

  /// The smallest budget under which the job runs; 0 if it failed before that was known.
  std::int64_t minimum_bytes() const noexcept { return minimum_bytes_; }

 private:
  std::int64_t minimum_bytes_;
};

/// A GPU failed for a reason other than memory.
class TILEMEANS_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// The CUDA context is dead, and stays so until the process ends.
class TILEMEANS_API DeviceFault : public DeviceError {
 public:
  explicit DeviceFault(const std::string& message, FailedCall call = {})
      : DeviceError(ErrorKind::device_fault, message, std::move(call)) {}
};

/// There is no such GPU, no driver, or no code for it in this build.
class TILEMEANS_API DeviceUnavailable : public DeviceError {
 public:
  explicit DeviceUnavailable(const std::string& message, FailedCall call = {})
      : DeviceError(ErrorKind::device_unavailable, message, std::move(call)) {}
};

/// The GPU refused a kernel's configuration.
class TILEMEANS_API LaunchFailure : public DeviceError {
 public:
  explicit LaunchFailure(const std::string& message, FailedCall call = {})
      : DeviceError(ErrorKind::launch_failure, message, std::move(call)) {}
};

/// The stop token or the monitor ended the work.
class TILEMEANS_API Cancelled : public Error {
 public:
  explicit Cancelled(const std::string& message) : Error(ErrorKind::cancelled, message) {}
};

/// Classifies an error text from CUDA or from a library built on it.
TILEMEANS_API ErrorKind classify_error(std::string_view message) noexcept;

/// Whether `error`, or one nested in it, means that the host or a GPU ran out of memory.
TILEMEANS_API bool is_out_of_memory(const std::exception& error) noexcept;

}  // namespace tilemeans
