#include "kernels/cpu/step_kernels.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "kernels/cpu/row_kernels.hpp"

namespace tilemeans::detail {
namespace {

/// One thread plays all of an item's lanes.
struct OneThread {
  class Sum {
   public:
    void add(std::int64_t index, double term) { lanes_[index & (canonical_lanes - 1)] += term; }
    double total() {
      for (int apart = canonical_lanes / 2; apart > 0; apart /= 2) {
        for (int lane = 0; lane < apart; ++lane) lanes_[lane] += lanes_[lane + apart];
      }
      return lanes_[0];
    }

   private:
    std::array<double, canonical_lanes> lanes_{};
  };

  template <class Visit>
  static void each(std::int64_t count, Visit visit) {
    for (std::int64_t index = 0; index < count; ++index) visit(index);
  }

  template <class Visit>
  static void each_mean(const ClusterSums& sums, std::int64_t cluster, DataType type, Wanted wanted,
                        Visit visit) {
    constexpr std::int64_t piece = 256;
    const Divider divider(sums.layout.values, sums.weight(cluster), type, wanted);
    const auto divide = row_kernels(type).divide;
    std::array<double, piece> rounded{};
    std::array<double, piece> close;
    for (std::int64_t first = 0; first < sums.layout.features; first += piece) {
      const std::int64_t size = std::min(piece, sums.layout.features - first);
      divide(divider, sums.sum(cluster, first), size, rounded.data(), close.data());
      each(size, [&](std::int64_t i) { visit(first + i, rounded[i], close[i]); });
    }
  }

  static double distance(const double* a, const double* b, std::int64_t features) {
    return row_kernels(DataType::float64).distance(a, b, features);
  }
  static double maximum(double value) { return value; }
  static void meet() {}
  static bool leads() { return true; }
  static void add(Limb* counter, Limb amount) { std::atomic_ref(*counter) += amount; }
};

}  // namespace

void run_step_items(const Step& step, std::int64_t first, std::int64_t end) {
  std::visit(
      [&](const auto kind) {  // By value, so that no store can alias it.
        for (std::int64_t item = first; item < end; ++item) kind.template run<OneThread>(item);
      },
      step);
}

}  // namespace tilemeans::detail
