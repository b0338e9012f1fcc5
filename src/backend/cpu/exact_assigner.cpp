// Computes every canonical distance, which beats preparing a screen when centroids are very few.

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "kernels/common/canonical.hpp"
#include "src/backend/cpu/assigner.hpp"

namespace tilemeans::detail {
namespace {

class ExactAssigner final : public MeasuringAssigner {
 public:
  explicit ExactAssigner(const CpuContext& context)
      : context_(context),
        row_bytes_(context.rows->row_bytes()),
        distance_(row_kernels(context.rows->type()).distance),
        distances_(row_kernels(context.rows->type()).distances) {}

  bool begin(Centroids centroids, Pass /*pass*/) override {
    centroids_ = centroids;
    return false;
  }

  PassCounts assign(int /*worker*/, const RowBlock& block, const BlockOutput& output) override {
    for (std::int64_t i = 0; i < block.count; ++i) {
      double least = std::numeric_limits<double>::infinity();
      std::int32_t label = 0;
      if (context_.imposed_labels == nullptr) {
        for_each_distance(block, i, [&](std::int32_t centroid, double distance) {
          label = distance < least ? centroid : label;
          least = std::min(least, distance);
        });
      } else {
        label = context_.imposed_labels[block.first + i];
        if (output.distances != nullptr)
          least = distance_(block.row(i, row_bytes_), centroids_[label], centroids_.features);
      }
      if (output.labels != nullptr) output.labels[i] = label;
      if (output.distances != nullptr) output.distances[i] = least;
      if (output.sums != nullptr) {
        output.sums->move(block.row(i, row_bytes_), block.weight_pointer(i), no_cluster, label);
      }
    }
    return {static_cast<Limb>(block.count), static_cast<Limb>(block.count * centroids_.count)};
  }

  void lower_distances(int /*worker*/, const RowBlock& block, double* distances) override {
    for_each_piece(block, distances, [&](std::span<const std::int32_t> rows) {
      for_each_centroid(block, rows, [&](std::int32_t /*centroid*/, const Piece& measured) {
        for (std::size_t i = 0; i < rows.size(); ++i)
          distances[rows[i]] = std::min(distances[rows[i]], measured[i]);
      });
    });
  }

  void add_gains(int /*worker*/, const RowBlock& block, const double* distances, const Jury& jury,
                 Limb* gains) override {
    for_each_piece(block, distances, [&](std::span<const std::int32_t> rows) {
      Piece says;
      for (std::size_t i = 0; i < rows.size(); ++i)
        says[i] = jury.say(distances[rows[i]], block.weight(rows[i]));
      for_each_centroid(block, rows, [&](std::int32_t centroid, const Piece& measured) {
        Limb sum = 0;
        for (std::size_t i = 0; i < rows.size(); ++i) {
          // `seeding_gain` without its branch, which would seldom be foreseen. It is below 2^62.
          const double current = distances[rows[i]];
          sum += static_cast<std::int64_t>((current - std::min(current, measured[i])) * says[i]);
        }
        gains[centroid] += sum;
      });
    });
  }

  void list_nearest(int /*worker*/, const RowBlock& block, const Listing& listing,
                    Neighbour* lists) override {
    std::fill_n(lists, block.count * listing.size, Neighbour{});
    for (std::int64_t i = 0; i < block.count; ++i) {
      const NeighbourHeap heap{lists + i * listing.size, listing.size};
      for_each_distance(block, i, [&](std::int32_t centroid, double distance) {
        heap.offer({priced(distance, listing.prices, centroid), centroid});
      });
      heap.sort();
    }
  }

  void measure_all(int /*worker*/, const RowBlock& block, double* distances) override {
    const std::int64_t k = centroids_.count;
    // Eight centroids stay in the L1 cache while the rows go by.
    for (std::int64_t first = 0; first < k; first += 8) {
      const std::int64_t last = std::min(first + 8, k);
      for (std::int64_t i = 0; i < block.count; ++i) {
        for (std::int64_t c = first; c < last; ++c) {
          distances[i * k + c] =
              distance_(block.row(i, row_bytes_), centroids_[c], centroids_.features);
        }
      }
    }
  }

 private:
  static constexpr std::size_t piece_rows = 128;
  using Piece = std::array<double, piece_rows>;

  /// Lists the rows whose distances are not 0, a few at a time.
  template <class Visit>
  static void for_each_piece(const RowBlock& block, const double* distances, Visit visit) {
    std::array<std::int32_t, piece_rows> rows;
    std::size_t size = 0;
    for (std::int32_t row = 0; row < block.count; ++row) {
      rows[size] = row;
      size += distances[row] != 0 ? 1 : 0;
      if (size == piece_rows || row + 1 == block.count)
        visit(std::span(rows).first(std::exchange(size, 0)));
    }
  }

  template <class Visit>
  void for_each_centroid(const RowBlock& block, std::span<const std::int32_t> rows,
                         Visit visit) const {
    Piece measured;
    for (std::int32_t c = 0; c < centroids_.count; ++c) {
      if (c % 64 == 63 || centroids_.features > 1 << 10) context_.poll(0);
      distances_(block.values, rows, centroids_[c], centroids_.features, measured.data());
      visit(c, measured);
    }
  }

  template <class Visit>
  void for_each_distance(const RowBlock& block, std::int64_t i, Visit visit) const {
    if (centroids_.count * centroids_.features > 1 << 16) context_.poll(0);
    for (std::int32_t c = 0; c < centroids_.count; ++c) {
      visit(c, distance_(block.row(i, row_bytes_), centroids_[c], centroids_.features));
    }
  }

  const CpuContext& context_;
  std::int64_t row_bytes_;
  decltype(RowKernels::distance) distance_;
  decltype(RowKernels::distances) distances_;
  Centroids centroids_;
};

}  // namespace

std::unique_ptr<MeasuringAssigner> make_exact_assigner(const CpuContext& context) {
  return std::make_unique<ExactAssigner>(context);
}

}  // namespace tilemeans::detail
