#include "src/backend/cuda/centroid_pages.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/cpu/row_kernels.hpp"
#include "kernels/cuda/kernels.hpp"
#include "src/backend/centroid_groups.hpp"

namespace tilemeans::detail {
namespace {

bool is_float(double value) {
  return std::abs(value) <= FLT_MAX && static_cast<float>(value) == value;
}

std::int32_t padded(std::int64_t positions) {
  return static_cast<std::int32_t>(round_up<std::int64_t>(positions, screen_position_multiple));
}

}  // namespace

CentroidPages::CentroidPages(const Job& job, const GpuPlan& plan, const GpuWorkspace& device,
                             const GpuHostTables& host, HostMemory& host_memory,
                             const OwnedStream& stream)
    : job_(job),
      plan_(plan),
      device_(device),
      host_(host),
      host_memory_(host_memory),
      stream_(stream),
      frame_(host.centre, host.proposed_centre) {}

void CentroidPages::begin(Centroids centroids, bool remember) {
  all_ = centroids;
  loaded_ = -1;
  has_new_frame_ = frame_.fit_to(centroids);
  if (has_new_frame_) {
    bounds_ = make_bound_model(job_.features, frame_.scale(), plan_.bound_scale);
    stream_.copy(device_.centre, frame_.centre(), job_.features);
  }
  const bool remembered = remembers_;
  remembers_ = remember && host_.last_centroids != nullptr && centroids.count == job_.k;
  continues_ = remembers_ && remembered && !has_new_frame_;
  if (continues_) {
    measure_motion();
  } else if (remembers_) {
    std::copy_n(centroids.values, job_.k * job_.features, host_.last_centroids);
  }
}

void CentroidPages::measure_motion() {
  const auto distance = row_kernels(DataType::float64).distance;
  for (std::int64_t index = 0; index < all_.count; ++index) {
    const double* now = all_[index];
    double* last = host_.last_centroids + index * job_.features;
    float& drift = host_.centroid_motions[index].drift = 0;
    if (std::memcmp(now, last, job_.features * sizeof(double)) == 0) continue;
    drift = bounds_.upper_bound(distance(now, last, job_.features));
    std::copy_n(now, job_.features, last);
  }
}

void CentroidPages::load(std::int64_t page) {
  if (page == loaded_) return;
  if (loaded_ >= 0) stream_.wait();
  loaded_ = page;
  page_ = all_.slice(first(), std::min(plan_.page_centroids, all_.count - first()));
  upload_values();

  std::int32_t positions = cut_into_groups();
  if (reads_history()) positions = append_moved(positions);
  stream_.copy(device_.order, host_.order, positions);
  stream_.copy(device_.segments, segments_.data(), std::ssize(segments()));
  if (is_screen(plan_.method)) round(positions);
  if (plan_.method == GpuMethod::boxes) upload_boxes();
}

void CentroidPages::upload_values() {
  Centroids changed = page_;
  if (continues_) {
    std::int64_t begin = 0;
    std::int64_t end = page_.count;
    while (begin < end && host_.centroid_motions[begin].drift == 0) ++begin;
    while (begin < end && host_.centroid_motions[end - 1].drift == 0) --end;
    changed = page_.slice(begin, end - begin);
  }
  const std::int64_t values = changed.count * job_.features;
  stream_.copy(device_.centroids + (changed.values - page_.values), changed.values, values);
  fits_float_ = (fits_float_ || !continues_) && std::abs(frame_.exponent()) < FLT_MAX_EXP - 2 &&
                job_.features < (1 << 20) &&
                std::all_of(changed.values, changed.values + values, is_float);
}

/// Returns the number of positions used.
std::int32_t CentroidPages::cut_into_groups() {
  const std::int32_t positions = padded(size());
  if (continues_) return positions;

  std::int32_t group_size = padded(ceil_div(size(), plan_.groups));
  // The fused screen takes wide centroids two tiles at a time.
  if (job_.features > 128 && group_size > screen_position_multiple) {
    group_size = round_up(group_size, 2 * screen_position_multiple);
  }
  groups_ = ceil_div(size(), group_size);
  for (int group = 0; group < groups_; ++group) {
    const std::int32_t start = group * group_size;
    segments_[group] = {start, std::min(group_size, positions - start), group};
  }
  const std::span order(host_.order, size());
  const bool boxes = plan_.method == GpuMethod::boxes;
  if (plan_.orders_centroids && (boxes || writes_history())) {
    order_into_groups(page_, boxes ? centroids_per_box : group_size, order, host_memory_);
  } else {
    std::iota(order.begin(), order.end(), 0);
  }
  std::fill(host_.order + size(), host_.order + positions, -1);
  return positions;
}

/// Gives each group a second segment, of its members that moved. Returns the positions used.
std::int32_t CentroidPages::append_moved(std::int32_t position) {
  for (int group = 0; group < groups_; ++group) {
    GroupMotion& motion = group_motions_[group] = {};
    const Segment whole = segments_[group];
    for (const std::int32_t index : std::span(host_.order + whole.first, whole.count)) {
      if (index < 0) break;
      CentroidMotion& member = host_.centroid_motions[index];
      member.group = group;
      motion.drift = std::max(motion.drift, member.drift);
      ++motion.members;
      if (member.drift > 0) host_.order[position + motion.moved++] = index;
    }
    const std::int32_t count = padded(motion.moved);
    std::fill(host_.order + position + motion.moved, host_.order + position + count, -1);
    segments_[groups_ + group] = {position, count, group};
    position += count;
  }
  stream_.copy(device_.centroid_motions, host_.centroid_motions, size());
  stream_.copy(device_.group_motions, group_motions_.data(), groups_);
  return position;
}

void CentroidPages::round(std::int32_t positions) {
  stream_.fill(device_.largest_residual, 1);
  check_launch(
      round_operands({.source = {device_.centroids, job_.features, positions, true},
                      .centre = device_.centre,
                      .bounds = bounds_,
                      .padded_features = static_cast<std::int32_t>(padded_features(job_.features)),
                      .rounded = device_.rounded_centroids,
                      .norms = device_.centroid_norms,
                      .order = device_.order,
                      .biases = device_.biases,
                      .largest_residual = device_.largest_residual},
                     stream_.get()),
      "round_operands");
}

void CentroidPages::upload_boxes() {
  const std::int64_t features = job_.features;
  for (std::int32_t position = 0; position < size(); ++position) {
    double* low = host_.centroid_boxes + 2 * features * (position / centroids_per_box);
    double* high = low + features;
    const double* centroid = page_[host_.order[position]];
    const bool starts_box = position % centroids_per_box == 0;
    for (std::int64_t f = 0; f < features; ++f) {
      low[f] = starts_box ? centroid[f] : std::min(low[f], centroid[f]);
      high[f] = starts_box ? centroid[f] : std::max(high[f], centroid[f]);
    }
  }
  stream_.copy(device_.centroid_boxes, host_.centroid_boxes,
               2 * features * ceil_div(size(), centroids_per_box));
}

}  // namespace tilemeans::detail
