// A call's first passes, for rows that are on a GPU.

#include <algorithm>
#include <optional>
#include <vector>

#include "src/backend/cuda/gpu.hpp"
#include "src/backend/cuda/row_feed.hpp"

namespace tilemeans::detail {
namespace {

/// With more limbs than this to a column, the host sums them.
constexpr std::int64_t most_column_limbs = 8;
constexpr std::int64_t most_chunk_bytes = std::int64_t{16} << 20;

struct SurveyBuffers {
  SurveyBuffers(Arena& arena, std::int64_t chunk_rows, std::int64_t features,
                std::int64_t row_bytes)
      : totals(arena.take<Limb>(
            std::max<std::int64_t>(most_column_limbs * features, widest_format.limbs))),
        scaling(arena.take<double>(2, features)),
        columns(arena.take<double>(2, features)),
        picked(arena.take<std::int64_t>(chunk_rows)),
        weights(arena.take<double>(chunk_rows)),
        distances(arena.take<double>(chunk_rows)),
        labels(arena.take<std::int32_t>(chunk_rows)),
        rows(arena.take<std::byte>(chunk_rows, row_bytes)) {}

  Limb* totals;
  double* scaling;  ///< Means, then scales.
  double* columns;
  std::int64_t* picked;
  double* weights;
  double* distances;
  std::int32_t* labels;
  std::byte* rows;
};

class CudaSurvey final : public DeviceSurvey {
 public:
  CudaSurvey(const Rows& rows, const DeviceAllocator& allocator, std::int64_t budget,
             std::function<void(std::int64_t)> poll)
      : features_(rows.features()),
        ordinal_(gpu_holding(*rows.view())),
        poll_(std::move(poll)),
        chunk_rows_(
            std::clamp<std::int64_t>(most_chunk_bytes / (rows.row_bytes() + 28), 1, rows.count())) {
    while (chunk_rows_ > 1 && bytes(rows) > budget) chunk_rows_ /= 2;
    if (bytes(rows) > budget) return;
    attempt([&] {
      const OwnedStream& stream = stream_.emplace();
      Event().order(rows.view()->stream, stream);
      Arena arena(memory_.emplace(allocator, bytes(rows), stream).data(), device_alignment);
      at_.emplace(arena, chunk_rows_, features_, rows.row_bytes());
    });
  }

  bool find_extremes(const Rows& rows, Among among, double largest, std::span<double> minimum,
                     std::span<double> maximum, double& smallest_bit) override {
    std::vector<Limb> found(2 * features_ + 2);
    const bool done = take_pass(
        rows, found, among == Among::rows_with_weight,
        [&](const Chunk& chunk, const SurveyBuffers& at) {
          const Extremes extremes{at.totals + 2, at.totals + 2 + features_, at.totals + 1,
                                  at.totals};
          check_launch(widen_extremes(chunk.rows, chunk.weights, largest, extremes, stream()),
                       "widen_extremes");
        },
        largest);
    if (!done || found[0] != 0) return false;
    smallest_bit = -double_from_ordered_bits(found[1]);
    for (std::int64_t f = 0; f < features_; ++f) {
      minimum[f] = -double_from_ordered_bits(found[2 + f]);
      maximum[f] = double_from_ordered_bits(found[2 + features_ + f]);
    }
    return true;
  }

  bool sum_columns(const Rows& rows, const ColumnTerms& terms, std::span<Limb> sums) override {
    if (terms.format.limbs > most_column_limbs) return false;
    const bool plain = terms.means.empty();
    return take_pass(rows, sums, true, [&](const Chunk& chunk, const SurveyBuffers& at) {
      if (!plain && chunk.first == 0) upload_pair(at.columns, terms.means, terms.ranges);
      check_launch(
          add_to_columns({chunk.rows, chunk.weights, plain ? nullptr : at.columns,
                          plain ? nullptr : at.columns + features_, terms.format, at.totals},
                         stream()),
          "add_to_columns");
    });
  }

  bool sum_scatter(const Rows& rows, std::span<const double> point, ExactSum& sum) override {
    if (rows.count() > 1 << 30) return false;  // The limbs would have to carry.
    std::array<Limb, widest_format.limbs> found{};
    const bool done =
        take_pass(rows, found, true, [&](const Chunk& chunk, const SurveyBuffers& at) {
          if (chunk.first == 0) {
            upload_pair(at.columns, point, {});
            stream_->fill(at.labels, chunk_rows_);
          }
          check_launch(
              measure_labels({chunk.rows, at.columns, at.labels, false, at.distances, 0, at.labels},
                             stream()),
              "measure_labels");
          check_launch(
              add_exactly(at.distances, chunk.weights, chunk.rows.count, at.totals, stream()),
              "add_exactly");
        });
    if (done) sum.merge(found.data());
    return done;
  }

  bool sum_digests(const Rows& rows, std::array<std::uint64_t, 2>& sums) override {
    std::array<Limb, 2> found{};
    const bool done =
        take_pass(rows, found, true, [&](const Chunk& chunk, const SurveyBuffers& at) {
          check_launch(add_digests(chunk.rows, rows.first() + chunk.first, chunk.weights, at.totals,
                                   stream()),
                       "add_digests");
        });
    if (done) sums = {found[0], found[1]};
    return done;
  }

 private:
  cudaStream_t stream() const { return stream_->get(); }

  std::int64_t bytes(const Rows& rows) const {
    Arena arena(nullptr, device_alignment);
    [[maybe_unused]] const SurveyBuffers counted(arena, chunk_rows_, features_, rows.row_bytes());
    return arena.bytes();
  }

  /// A GPU that cannot do the work may still let the host read the rows; a dead one does not.
  template <class Work>
  bool attempt(Work work) {
    try {
      const DeviceScope scope(ordinal_);
      work();
      return true;
    } catch (const DeviceFault&) {
      throw;
    } catch (const DeviceError&) {
      return false;
    } catch (const OutOfMemory&) {
      return false;
    }
  }

  void upload_pair(double* to, std::span<const double> first,
                   std::span<const double> second) const {
    stream_->copy(to, first.data(), std::ssize(first));
    stream_->copy(to + features_, second.data(), std::ssize(second));
  }

  /// Calls visit(chunk, buffers) for each chunk, and downloads the first of the totals. If
  /// `largest` is given, the very first counts the values that a conversion refuses.
  template <class Visit>
  bool take_pass(const Rows& rows, std::span<Limb> totals, bool with_weights, Visit visit,
                 std::optional<double> largest = {}) {
    const Pick* const pick = rows.pick();
    if (!at_ || !rows.whole().on_device() || (pick != nullptr && !pick->formula)) return false;
    const SurveyBuffers& at = *at_;
    return attempt([&] {
      const DrainGuard drain(*stream_);
      stream_->fill(at.totals, std::ssize(totals));
      const Scaling scaling = rows.whole().scaling();
      if (scaling.standardizes()) upload_pair(at.scaling, scaling.means, scaling.scales);
      for (std::int64_t first = 0; first < rows.count(); first += chunk_rows_) {
        const auto count = static_cast<std::int32_t>(std::min(chunk_rows_, rows.count() - first));
        const bool weighs = with_weights && rows.weighted();
        if (weighs) upload_weights(rows, first, count, at);
        visit(Chunk{{plain_rows(rows, first, count, at, largest), features_, count, rows.type()},
                    weighs ? at.weights : nullptr,
                    first},
              at);
        poll_(count);
      }
      stream_->copy(totals.data(), at.totals, std::ssize(totals));
      if (!stream_->is_idle()) stream_->wait();
      check(cudaStreamQuery(stream()), "cudaStreamQuery");
    });
  }

  void upload_weights(const Rows& rows, std::int64_t first, std::int64_t count,
                      const SurveyBuffers& at) const {
    std::array<double, 4096> scratch;
    for (std::int64_t done = 0; done < count; done += std::ssize(scratch)) {
      const std::int64_t size = std::min(std::ssize(scratch), count - done);
      const double* const weights = rows.read_weights(first + done, size, scratch.data());
      stream_->copy(at.weights + done, weights, size);
      if (weights == scratch.data()) stream_->wait();
    }
  }

  const void* plain_rows(const Rows& rows, std::int64_t first, std::int32_t count,
                         const SurveyBuffers& at, std::optional<double> largest) const {
    const Pick* const pick = rows.pick();
    const AnyView view = rows_of(*rows.whole().view(), pick != nullptr ? 0 : first, count);
    if (rows.plain_view()) return view.data;
    if (pick != nullptr)
      check_launch(list_picked(pick->formula.value(), first, count, at.picked, stream()),
                   "list_picked");
    const Scaling scaling = rows.whole().scaling();
    check_launch(convert_rows({.view = view,
                               .picked = pick != nullptr ? at.picked : nullptr,
                               .means = scaling.standardizes() ? at.scaling : nullptr,
                               .scales = scaling.standardizes() ? at.scaling + features_ : nullptr,
                               .to_unit_length = scaling.to_unit_length,
                               .in_float64 = scaling.in_float64,
                               .largest = largest.value_or(0),
                               .refused = largest ? at.totals : nullptr,
                               .rows = at.rows},
                              stream()),
                 "convert_rows");
    return at.rows;
  }

  std::int64_t features_;
  int ordinal_;
  std::function<void(std::int64_t)> poll_;
  std::int64_t chunk_rows_;
  std::optional<OwnedStream> stream_;
  std::optional<DeviceBuffer> memory_;
  std::optional<SurveyBuffers> at_;
};

}  // namespace

std::unique_ptr<DeviceSurvey> start_survey(const Rows& rows, DeviceMemoryResource* resource,
                                           MemoryCounter& counter, std::int64_t budget,
                                           const std::function<void(std::int64_t)>& poll) {
  return std::make_unique<CudaSurvey>(rows, DeviceAllocator{resource, &counter}, budget, poll);
}

}  // namespace tilemeans::detail
