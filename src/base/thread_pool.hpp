#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tilemeans::detail {

/// Worker threads that live for one call, so that a forked child inherits no dead pool. They
/// start on first use, and a thread that the system refuses is done without.
class ThreadPool {
 public:
  using Task = std::function<void(std::int64_t index, int worker)>;

  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Whether this thread is a pool's, and so none of the caller's.
  static bool is_helper_thread();

  /// Runs tasks 0 to count - 1, handed out in order, on at most `workers` threads; the caller is
  /// worker 0. If tasks throw, it rethrows the exception of the lowest index. Not re-entrant.
  void run(std::int64_t count, int workers, const Task& task);

 private:
  void serve(int worker, std::uint64_t seen_round);
  void drain(int worker);

  int threads_;
  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable done_;
  // Changed under the mutex; atomic so that a thread can watch them before it sleeps.
  std::atomic<std::uint64_t> round_{0};
  std::atomic<int> busy_{0};
  std::atomic<bool> closing_{false};
  int invited_ = 0;
  const Task* task_ = nullptr;
  std::int64_t count_ = 0;
  std::atomic<std::int64_t> next_{0};
  std::exception_ptr failure_;
  std::int64_t failed_index_ = 0;
};

}  // namespace tilemeans::detail
