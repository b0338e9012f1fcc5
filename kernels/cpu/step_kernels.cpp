// The steps are plain C++. Here they are compiled for each instruction set, in loops over the 16
// canonical lanes, which the compiler vectorises.

#include "kernels/cpu/step_kernels.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "kernels/cpu/row_kernels.hpp"
#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/step_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {
namespace {

/// The sums that are estimated together, limb by limb.
constexpr std::int64_t piece = 128;

template <Divider::Goal goal>
void divide_piece(const Divider& divider, LimbView first, std::int64_t count,
                  double* HWY_RESTRICT rounded, double* HWY_RESTRICT close) {
  constexpr bool rounds = goal != Divider::Goal::close;
  std::array<double, piece> highs;
  std::array<double, piece> lows;
  std::array<double, piece> magnitudes;
  const auto add_limb = [&](int limb, auto sum_at) {
    const Limb* const limbs = first.limbs + limb * first.stride;
    const double unit = limb_unit(first.format, limb);
    for (std::int64_t i = 0; i < count; ++i) {
      SumEstimate sum = sum_at(i);
      sum.add(limbs[i], unit);
      highs[i] = sum.high;
      if constexpr (rounds) lows[i] = sum.low;
      magnitudes[i] = sum.magnitude;
    }
  };
  const auto so_far = [&](std::int64_t i) {
    return SumEstimate{highs[i], rounds ? lows[i] : 0, magnitudes[i]};
  };
  add_limb(0, [](std::int64_t /*i*/) { return SumEstimate{}; });
  for (int limb = 1; limb < first.format.limbs; ++limb) add_limb(limb, so_far);

  std::int64_t doubts = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const Quotient quotient = divider.estimate(so_far(i), goal);
    rounded[i] = quotient.rounded;
    close[i] = quotient.close;
    doubts += quotient.rounded == Quotient::in_doubt ? 1 : 0;
  }
  for (std::int64_t i = 0; doubts > 0 && i < count; ++i) {
    if (rounded[i] != Quotient::in_doubt) continue;
    const Quotient quotient = divider({first.limbs + i, first.stride, first.format});
    rounded[i] = quotient.rounded;
    close[i] = quotient.close;
  }
}

/// Nearly all sums of sparse rows are zero. Returns false, having done nothing, if too few are.
[[gnu::noinline]] bool divide_few(const Divider& divider, LimbView first, std::int64_t count,
                                  double* rounded, double* close) {
  std::array<Limb, piece> bits{};
  for (int limb = 0; limb < first.format.limbs; ++limb) {
    for (std::int64_t i = 0; i < count; ++i) bits[i] |= first.limbs[limb * first.stride + i];
  }
  std::int64_t others = 0;
  for (std::int64_t i = 0; i < count; ++i) others += bits[i] != 0 ? 1 : 0;
  if (others > count / 8) return false;

  std::fill_n(rounded, count, 0.0);
  std::fill_n(close, count, 0.0);
  for (std::int64_t i = 0; others > 0; ++i) {
    if (bits[i] == 0) continue;
    const Quotient quotient = divider({first.limbs + i, first.stride, first.format});
    rounded[i] = quotient.rounded;
    close[i] = quotient.close;
    --others;
  }
  return true;
}

}  // namespace

[[gnu::flatten, gnu::noinline]] void divide(const Divider& given, LimbView first,
                                            std::int64_t count, double* rounded, double* closes) {
  const Divider divider = given;  // No store can alias a copy.
  using enum Divider::Goal;
  for (std::int64_t done = 0; done < count; done += piece) {
    const LimbView sums{first.limbs + done, first.stride, first.format};
    const std::int64_t size = std::min(piece, count - done);
    // Two limbs tell cheaply that most dense sums are not worth a look.
    if ((sums.limbs[0] | sums.limbs[size / 2]) == 0 &&
        divide_few(given, sums, size, rounded + done, closes + done)) {
      continue;
    }
    switch (divider.goal()) {
      case float64:
        divide_piece<float64>(divider, sums, size, rounded + done, closes + done);
        break;
      case float32:
        divide_piece<float32>(divider, sums, size, rounded + done, closes + done);
        break;
      case close: divide_piece<close>(divider, sums, size, rounded + done, closes + done); break;
    }
  }
}

namespace {

/// One thread plays all of an item's lanes.
struct OneThread {
  struct Index {
    std::int64_t value;
    std::int64_t lane;

    operator std::int64_t() const { return value; }  // NOLINT(google-explicit-constructor)
  };

  class Sum {
   public:
    void add(Index index, double term) { lanes_[index.lane] += term; }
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
    std::int64_t first = 0;
    for (; first + canonical_lanes <= count; first += canonical_lanes) {
#if HWY_COMPILER_GCC_ACTUAL
#pragma GCC ivdep
#endif
      for (std::int64_t lane = 0; lane < canonical_lanes; ++lane) visit(Index{first + lane, lane});
    }
    for (; first < count; ++first) {
      asm("" : "+r"(first));  // Too few are left to repay vectorising.
      visit(Index{first, first % canonical_lanes});
    }
  }

  template <class Visit>
  static void each_mean(const ClusterSums& sums, std::int64_t cluster, DataType type, Wanted wanted,
                        Visit visit) {
    const Divider divider(sums.layout.values, sums.weight(cluster), type, wanted);
    std::array<double, piece> rounded;
    std::array<double, piece> close;
    for (std::int64_t first = 0; first < sums.layout.features; first += piece) {
      const std::int64_t size = std::min(piece, sums.layout.features - first);
      divide(divider, sums.sum(cluster, first), size, rounded.data(), close.data());
      each(size, [&](Index i) { visit(Index{first + i, i.lane}, rounded[i], close[i]); });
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

/// By value, so that no store can alias the step.
template <class Kind>
[[gnu::flatten, gnu::noinline]] void run_kind(const Kind kind, std::int64_t first,
                                              std::int64_t end) {
  for (std::int64_t item = first; item < end; ++item) kind.template run<OneThread>(item);
}

}  // namespace

void run_items(const Step& step, std::int64_t first, std::int64_t end) {
  std::visit([&](const auto& kind) { run_kind(kind, first, end); }, step);
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilemeans::detail {

HWY_EXPORT(run_items);
HWY_EXPORT(divide);

void run_step_items(const Step& step, std::int64_t first, std::int64_t end) {
  HWY_DYNAMIC_DISPATCH(run_items)(step, first, end);
}

void divide_sums(const Divider& divider, LimbView first, std::int64_t count, double* rounded,
                 double* close) {
  HWY_DYNAMIC_DISPATCH(divide)(divider, first, count, rounded, close);
}

}  // namespace tilemeans::detail
#endif
