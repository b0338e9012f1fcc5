#include "kernels/cpu/bound_kernels.hpp"

#include <algorithm>

#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bound_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/load-inl.hpp"
#include "kernels/cpu/row_list-inl.hpp"
#include "kernels/cpu/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Bounds = hn::ScalableTag<Bound>;

void take_least(const Bound* bounds, Bound drift, int rows, Bound* least) {
  const Bounds tag;
  for (int i = 0; i < rows; i += 2 * lanes) {
    const auto decayed = hn::SaturatedSub(hn::LoadU(tag, bounds + i), hn::Set(tag, drift));
    hn::StoreU(hn::Min(hn::LoadU(tag, least + i), decayed), tag, least + i);
  }
}

int list_unbounded(const Drifting& given, std::uint16_t* list) {
  const Drifting history = given;  // No store can alias a copy.
  const Scores tag;
  const Floats floats;
  const hn::Rebind<Bound, Scores> narrow;
  std::uint16_t* end = list;
  for (int i = 0; i < history.rows; i += 2 * lanes) {
    std::uint64_t open = 0;
#pragma GCC unroll 2
    for (int at = i; at < i + 2 * lanes; at += lanes) {
      const auto real = hn::FirstN(tag, std::max(history.rows - at, 0));
      const auto labels = hn::IfThenElseZero(real, hn::LoadU(tag, history.labels + at));
      const auto upper = hn::Mul(hn::Add(hn::LoadU(floats, history.uppers + at),
                                         hn::GatherIndex(floats, history.drifts, labels)),
                                 hn::Set(floats, 1 + 0x1p-22F));
      const auto lower =
          hn::SaturatedSub(hn::LoadU(narrow, history.bounds + at), hn::Set(narrow, history.drift));
      hn::StoreU(upper, floats, history.uppers + at);
      hn::StoreU(lower, narrow, history.bounds + at);
      // As `Screen::bound_above` has it.
      const auto reach = hn::Add(hn::Mul(upper, hn::Set(floats, history.unit)), hn::Set(floats, 1));
      const auto kept = hn::Lt(reach, hn::ConvertTo(floats, hn::PromoteTo(tag, lower)));
      open |= mask_bits(tag, hn::AndNot(hn::RebindMask(tag, kept), real)) << (at - i);
    }
    append_rows(open, i, end);
  }
  return static_cast<int>(end - list);
}

// A member that stood still can only win if the row's own centroid moved, and its bound has not
// decayed. A mover can win if the decayed bound is within reach.
RowLists list_rows(const GroupCheck& given, const RowLists& room) {
  const Bounds tag;
  const GroupCheck check = given;  // No store can alias a copy.
  std::uint16_t* whole_end = room.whole_group.data();
  std::uint16_t* movers_end = room.movers.data();
  std::uint16_t* far_end = room.far_movers.data();
  for (int i = 0; i < check.rows; i += 2 * lanes) {
    const auto real = hn::FirstN(tag, check.rows - i);
    const auto bound = hn::LoadU(tag, check.bounds + i);
    const auto reach = hn::LoadU(tag, check.reach + i);
    const auto decayed = hn::SaturatedSub(bound, hn::Set(tag, check.drift));
    const auto less_decayed = hn::SaturatedSub(bound, hn::Set(tag, check.lesser_drift));
    const auto reaches = [&](hn::Vec<Bounds> lower, bool can) HWY_ATTR {
      return can ? hn::And(real, hn::Le(lower, reach)) : hn::MaskFalse(tag);
    };
    const auto near_far = reaches(decayed, check.drift > 0);
    const auto near_movers = reaches(less_decayed, check.lesser_drift > 0);
    const auto own_moved = hn::Ne(hn::LoadU(tag, check.own_moved + i), hn::Zero(tag));
    const auto near_still = hn::And(own_moved, reaches(bound, true));
    const auto whole = check.all_moved ? hn::Or(near_movers, near_still) : near_still;
    const auto movers = hn::AndNot(whole, near_movers);
    const auto far = hn::AndNot(hn::Or(whole, movers), near_far);
    const auto unscored = hn::IfThenElse(movers, bound, hn::IfThenElse(far, less_decayed, decayed));
    hn::StoreU(hn::IfThenElse(whole, hn::Set(tag, no_bound), unscored), tag, check.bounds + i);
    if (hn::AllFalse(tag, hn::Or(whole, near_far))) continue;

    append_rows(mask_bits(tag, whole), i, whole_end);
    append_rows(mask_bits(tag, movers), i, movers_end);
    append_rows(mask_bits(tag, far), i, far_end);
  }
  return {{room.whole_group.data(), whole_end},
          {room.movers.data(), movers_end},
          {room.far_movers.data(), far_end}};
}

void lower_bounds(std::int32_t* best, const std::int32_t* norms, const float* margins,
                  float extra_margin, float unit, int rows, Bound* bounds) {
  const Scores tag;
  const Floats floats;
  const hn::Rebind<Bound, Scores> narrow;
  for (int i = 0; i < rows; i += lanes) {
    const auto score = hn::LoadU(tag, best + i);
    const auto scored = hn::Ne(score, hn::Set(tag, no_score));
    if (hn::AllFalse(tag, scored)) continue;
    const auto squared =
        hn::Max(hn::Sub(hn::LoadU(tag, norms + i), hn::Add(score, score)), hn::Zero(tag));
    const auto margin = hn::Add(hn::LoadU(floats, margins + i), hn::Set(floats, extra_margin));
    const auto lower =
        hn::Mul(hn::Sub(hn::Sqrt(hn::ConvertTo(floats, squared)), margin), hn::Set(floats, unit));
    const auto bound = hn::ConvertInRangeTo(
        tag, hn::IfThenElse(hn::RebindMask(floats, scored), lower, hn::Set(floats, no_bound)));
    hn::StoreU(hn::Min(hn::LoadU(narrow, bounds + i), hn::DemoteTo(narrow, bound)), narrow,
               bounds + i);
    hn::StoreU(hn::Set(tag, no_score), tag, best + i);
  }
}

}  // namespace

BoundKernels make_bound_kernels() { return {take_least, list_unbounded, list_rows, lower_bounds}; }

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilemeans::detail {

HWY_EXPORT(make_bound_kernels);

BoundKernels bound_kernels() { return HWY_DYNAMIC_DISPATCH(make_bound_kernels)(); }

}  // namespace tilemeans::detail
#endif
