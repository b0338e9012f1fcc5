#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "kernels/common/steps/steps.hpp"
#include "src/base/thread_pool.hpp"

namespace tilemeans::detail {

/// The memory where a fit's centroids and sums live, and the work on them that reads no rows.
/// Callers hold handles, which only these methods and `Passes` may follow. Work takes effect
/// in the order in which it is given, and only `read` and `write` wait for it.
class Arrays {
 public:
  virtual ~Arrays() = default;

  virtual void run(const Step& step) = 0;

  /// By key; entries of equal key must already be in the order of their indices.
  virtual void sort(std::span<Ranked> ranking) = 0;

  /// From a handle, or from host memory that does not change.
  template <class T>
  void copy(T* to, const T* from, std::int64_t count) {
    copy_bytes(to, from, count * std::int64_t{sizeof(T)});
  }
  /// From host memory that is free again on return.
  template <class T>
  void write(T* to, const T* from, std::int64_t count) {
    write_bytes(to, from, count * std::int64_t{sizeof(T)});
  }
  template <class T>
  void clear(T* to, std::int64_t count = 1) {
    fill_bytes(to, 0, count * std::int64_t{sizeof(T)});
  }
  template <class T>
  void read(std::span<T> out, const T* from) {
    read_bytes(out.data(), from, static_cast<std::int64_t>(out.size_bytes()));
  }
  template <class T>
  T read(const T* from) {
    T value{};
    read_bytes(&value, from, sizeof(T));
    return value;
  }

  virtual void fill_bytes(void* to, unsigned char byte, std::int64_t bytes) = 0;

 private:
  virtual void copy_bytes(void* to, const void* from, std::int64_t bytes) = 0;
  virtual void write_bytes(void* to, const void* from, std::int64_t bytes) = 0;
  virtual void read_bytes(void* out, const void* from, std::int64_t bytes) = 0;
};

/// Arrays in host memory, where a handle is a plain pointer and nothing can fail.
class HostArrays final : public Arrays {
 public:
  explicit HostArrays(ThreadPool& pool) : pool_(pool) {}

  void run(const Step& step) override;
  void sort(std::span<Ranked> ranking) override;
  void fill_bytes(void* to, unsigned char byte, std::int64_t bytes) override;

 private:
  void copy_bytes(void* to, const void* from, std::int64_t bytes) override;
  void write_bytes(void* to, const void* from, std::int64_t bytes) override;
  void read_bytes(void* out, const void* from, std::int64_t bytes) override;

  ThreadPool& pool_;
};

/// Arrays on a GPU. Their first bytes are the fit's state, of which the host keeps a snapshot.
class DeviceArrays : public Arrays {
 public:
  virtual std::byte* data() const = 0;

  /// Queues a copy of the state, as it is after all work so far.
  virtual void start_download() = 0;
  /// Whether that is known to be complete. It never waits.
  virtual bool has_downloaded() const = 0;
  /// Waits for the copy if need be.
  virtual std::span<const std::byte> downloaded() = 0;

  /// After an exception: lets queued work end. False if that took so long that it was abandoned,
  /// which leaves the arrays meaningless.
  virtual bool wind_down() noexcept = 0;

  /// By the GPU's own clock, up to the last work that is known to be complete.
  virtual double seconds() const = 0;
};

}  // namespace tilemeans::detail
