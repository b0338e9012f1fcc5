#pragma once

// Owners of CUDA objects. Each is made on the current GPU, and released on that same GPU whichever
// is current by then. Releasing never throws, even on a dead context.

#include <cuda_runtime_api.h>

#include <cstdint>

#include <tilemeans/execution.hpp>

#include "src/backend/cuda/errors.hpp"
#include "src/base/host_memory.hpp"

namespace tilemeans::detail {

class Immovable {
 public:
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;

 protected:
  Immovable() = default;
  ~Immovable() = default;
};

int current_device();

/// Makes a GPU current, and afterwards the one that was.
class DeviceScope : Immovable {
 public:
  explicit DeviceScope(int device);
  DeviceScope(int device, std::nothrow_t) noexcept { ignore(enter(device)); }
  ~DeviceScope();

 private:
  cudaError_t enter(int device) noexcept;

  int pushed_ = -1;
};

/// A stream that does not wait for the default one.
class OwnedStream : Immovable {
 public:
  OwnedStream();
  ~OwnedStream();

  cudaStream_t get() const { return stream_; }
  void wait() const { check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize"); }
  /// Whether nothing queued can touch memory any more.
  bool is_idle() const noexcept;
  /// Returns when nothing queued can touch memory any more.
  void drain() const noexcept;

  /// Queues a copy between any two kinds of memory.
  template <class T>
  void copy(T* destination, const T* source, std::int64_t count) const {
    copy_bytes(destination, source, count * std::int64_t{sizeof(T)});
  }
  void copy_bytes(void* destination, const void* source, std::int64_t bytes) const;

  /// The same for `lines` runs of `bytes`, whose starts are a pitch apart.
  void copy_lines(void* destination, std::int64_t destination_pitch, const void* source,
                  std::int64_t source_pitch, std::int64_t bytes, std::int64_t lines) const;

  template <class T>
  void fill(T* destination, std::int64_t count, unsigned char byte = 0) const {
    check(cudaMemsetAsync(destination, byte, static_cast<std::size_t>(count) * sizeof(T), stream_),
          "cudaMemsetAsync");
  }

 private:
  int device_ = current_device();
  cudaStream_t stream_ = nullptr;
};

/// Drains a stream on the way out, so that an exception leaves no work in flight.
class DrainGuard : Immovable {
 public:
  explicit DrainGuard(const OwnedStream& stream) : stream_(stream) {}
  ~DrainGuard() { stream_.drain(); }

 private:
  const OwnedStream& stream_;
};

class Event : Immovable {
 public:
  explicit Event(unsigned flags = cudaEventDisableTiming);
  ~Event();

  void record(cudaStream_t stream) const {
    check(cudaEventRecord(event_, stream), "cudaEventRecord");
  }
  /// True too if it was never recorded.
  bool is_reached() const;
  /// Both events are reached, and were made for timing.
  double seconds_since(const Event& earlier) const;

  /// Makes what is queued on `later` from now on wait for what is on `earlier` now.
  void order(cudaStream_t earlier, const OwnedStream& later) const {
    record(earlier);
    hold_back(later);
  }
  void hold_back(const OwnedStream& stream) const {
    check(cudaStreamWaitEvent(stream.get(), event_, 0), "cudaStreamWaitEvent");
  }

 private:
  int device_ = current_device();
  cudaEvent_t event_ = nullptr;
};

/// Where device memory comes from, and where it is counted.
struct DeviceAllocator {
  DeviceMemoryResource* resource = nullptr;  ///< Null for CUDA's own.
  MemoryCounter* counter = nullptr;
};

/// Device memory that is ready on any stream when the constructor returns.
class DeviceBuffer : Immovable {
 public:
  DeviceBuffer(const DeviceAllocator& allocator, std::int64_t bytes, const OwnedStream& stream);
  ~DeviceBuffer() { release(); }

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  std::int64_t bytes() const { return bytes_; }

 private:
  void allocate_from_resource();
  void release() noexcept;

  int device_ = current_device();
  DeviceAllocator allocator_;
  std::int64_t bytes_;
  const OwnedStream& stream_;
  void* data_ = nullptr;
};

/// Host memory for transfers. Where pinning is refused it is ordinary memory, which is only slower.
class TransferBuffer : Immovable {
 public:
  TransferBuffer(HostMemory& memory, std::int64_t bytes);
  ~TransferBuffer();

  std::byte* data() const {
    return pinned_ != nullptr ? static_cast<std::byte*>(pinned_) : pageable_.data();
  }
  std::int64_t bytes() const { return bytes_; }
  bool pinned() const { return pinned_ != nullptr; }

 private:
  int device_ = current_device();
  MemoryCounter& counter_;
  std::int64_t bytes_;
  void* pinned_ = nullptr;
  HostArray<std::byte> pageable_;
};

/// The GPU that holds `pointer`, which `what` names in the `InvalidArgument` if none does.
int device_holding(const void* pointer, const char* what);

/// Throws `InvalidArgument` unless GPU `device` holds it.
void require_on_device(const void* pointer, int device, const char* what);

}  // namespace tilemeans::detail
