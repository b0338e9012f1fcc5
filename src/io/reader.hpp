#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include <tilemeans/io/dataset.hpp>

#include "src/base/system/allowance.hpp"
#include "src/base/thread_pool.hpp"
#include "src/io/bytes.hpp"
#include "src/io/collector.hpp"
#include "src/io/schema.hpp"

namespace tilemeans::io::detail {

/// Becomes `OutOfMemory` once the minimum for all the files is known.
struct BudgetTooSmall : std::exception {};

/// What the readers of one `Dataset::open` share: the budget, the threads and the destination.
class ReadContext {
 public:
  ReadContext(const ReadOptions& options, RowStores& stores);

  const ReadOptions& options() const { return options_; }
  const RowStores& stores() const { return collector_.stores(); }
  Collector& collector() { return collector_; }
  HostMemory& memory() { return memory_; }
  tilemeans::detail::ThreadPool& pool() { return pool_; }
  std::int64_t budget() const { return budget_; }

  /// Counts memory that no allocator of ours sees, such as names, for the rest of the call.
  void charge(std::int64_t bytes);
  std::int64_t charged() const { return charged_; }

  /// The working memory that a reader may plan with.
  std::int64_t share() const { return budget_ / (spills_to_memory_ ? 8 : 2) - charged_; }
  /// The most that `claim` accepts.
  std::int64_t most_to_claim() const { return budget_ - charged_ - spooled_; }
  /// Sets a reader's working memory, which may exceed its share: rows then move to disk sooner.
  void claim(std::int64_t bytes);
  /// What the stores may hold in memory, beside a reader that holds `bytes`.
  std::int64_t room_for_rows(std::int64_t bytes = 0) const;

  /// If so, a scratch file would save nothing, and a reader makes none.
  bool spills_to_memory() const { return spills_to_memory_; }
  /// Counts the bytes of a spooled stream, if they are in memory.
  void add_spooled(std::int64_t bytes);
  void remove_spooled(std::int64_t bytes) noexcept;
  /// Once all is read: a budget that is enough for readers that need `minimum`, and for the rows.
  std::int64_t least_budget(std::int64_t minimum) const;

  /// The next file covers this part of all the input; a negative `span` is unknown.
  void begin_file(double start, double span, std::int64_t first_row);
  /// Answers a stop request and, on the calling thread, reports progress through the file.
  void tick(double fraction) { tick(fraction, collector_.rows()); }
  void tick(double fraction, std::int64_t rows);

 private:
  ReadContext(const ReadOptions& options, RowStores& stores, tilemeans::detail::Allowance allowed);

  const ReadOptions& options_;
  HostMemory memory_;
  Collector collector_;
  tilemeans::detail::ThreadPool pool_;
  std::int64_t budget_;
  bool spills_to_memory_;
  std::int64_t charged_ = 0;
  std::int64_t spooled_ = 0;
  std::int64_t most_spooled_ = 0;
  double file_start_ = 0;
  double file_span_ = 0;
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_report_;
};

/// Counts memory that no allocator of ours sees, for as long as it lives.
class Charge {
 public:
  Charge(HostMemory& memory, std::int64_t bytes) : counter_(memory.counter()), bytes_(bytes) {
    counter_.add(bytes_);
  }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { counter_.remove(bytes_); }

 private:
  MemoryCounter& counter_;
  std::int64_t bytes_;
};

/// Copies the rest of a stream to a spill file, for formats that are not read from front to back.
std::shared_ptr<const RandomAccess> spool(ByteStream& stream, ReadContext& context);

struct ArrayLayout;

/// One open file.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual const Schema& schema() const = 0;
  /// Limits `read` to the rows between two fractions of the file, as nearly as the format allows;
  /// parts that meet share no row and miss none. Empty if the file can only be read whole.
  virtual std::optional<RowRange> narrow(double /*from*/, double /*to*/) { return std::nullopt; }
  /// Delivers every row to the context's collector.
  virtual void read(const Binding& binding) = 0;
  /// The least working memory for `read`, or for the rest of one that threw `BudgetTooSmall`.
  /// It may consume the file.
  virtual std::int64_t minimum_bytes(const Binding& binding) = 0;
  /// Set if the rows can be read from the file itself at any time.
  virtual const ArrayLayout* layout() const { return nullptr; }
};

std::unique_ptr<Reader> open_parquet(std::shared_ptr<const RandomAccess> bytes,
                                     const std::string& name, ReadContext& context);
/// `lasting` says that `bytes` is the file itself, and not a copy.
std::unique_ptr<Reader> open_array(std::shared_ptr<const RandomAccess> bytes,
                                   const ArrayLayout& layout, bool lasting, const std::string& name,
                                   ReadContext& context);

/// The place of a row of a binary file, for messages.
inline std::string row_place(const std::string& name, std::int64_t row) {
  return name + ", row " + std::to_string(row) + " (counted from 0)";
}

}  // namespace tilemeans::io::detail
