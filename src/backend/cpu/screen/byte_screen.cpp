#include "src/backend/cpu/screen/byte_screen.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/cpu/float_kernels.hpp"

namespace tilemeans::detail {
namespace {

/// The length of an axis in integers, and the most by which all together may stretch a point. Grid
/// points are under 2^15.5 apart, so no coordinate then overflows.
constexpr double axis_length = 32'000;
constexpr std::int64_t most_stretch = std::int64_t{40'000} * 40'000;

}  // namespace

ByteScreen::ByteScreen(const ByteKernel& kernel, const Screen& screen,
                       const ByteFrameBuffers& frame)
    : kernel_(&kernel),
      screen_(screen),
      grid_kernels_(screen_kernels(DataType::float64)),
      frame_(frame),
      coordinates_(screen.grid.features) {}

bool ByteScreen::take_prefix(const float* axes, std::int64_t columns, std::int64_t bytes) {
  is_prefix_ = true;
  coordinates_ = bytes;
  const std::int64_t words = screen_.grid.words;
  std::fill_n(frame_.axis_panels, stride() * words, 0);
  std::fill_n(frame_.axis_biases, stride(), 0);
  for (std::int64_t axis = 0; axis < axis_count(); ++axis) {
    round_axis(axes, columns, axis);
    const Word* const own = frame_.axes + axis * words;
    const std::int64_t lane = axis % strip_centroids;
    for (std::int64_t w = 0; w < words; ++w)
      frame_.axis_panels[(axis - lane) * words + w * strip_centroids + lane] = own[w];
    frame_.axis_biases[axis] = -grid_kernels_.dot(frame_.centre, own, words);
  }
  return measure_stretch();
}

// Bytes have one range, and principal axes very unequal ones. A cosine transform mixes them into
// axes of the same span along which points spread about equally.
void ByteScreen::round_axis(const float* axes, std::int64_t columns, std::int64_t axis) {
  const std::int64_t features = screen_.grid.features;
  const auto count = static_cast<float>(axis_count());
  std::array<float, longest_prefix> shares{};
  for (std::int64_t i = 0; i < axis_count(); ++i) {
    const auto turns = static_cast<float>(i * (2 * axis + 1) % (4 * axis_count())) / count;
    shares[i] =
        std::sqrt((i == 0 ? 1.0F : 2.0F) / count) * std::cos(std::numbers::pi_v<float> / 2 * turns);
  }
  double squares = 0;
  for (std::int64_t f = 0; f < features; ++f) {
    std::array<float, float_column_multiple> sums{};
    for (std::int64_t first = 0; first < axis_count(); first += float_column_multiple) {
      for (std::size_t i = 0; i < sums.size(); ++i)
        sums[i] += shares[first + i] * axes[f * columns + first + i];
    }
    frame_.one_axis[f] = 0;
    for (const float sum : sums) frame_.one_axis[f] += sum;
    squares += square(frame_.one_axis[f]);
  }
  const double length = axis_length / std::max(1.0, std::sqrt(squares));
  const auto rounded = [&](std::int64_t f) -> Word {
    return f < features ? static_cast<std::uint16_t>(std::lrint(frame_.one_axis[f] * length)) : 0;
  };
  for (std::int64_t w = 0; w < screen_.grid.words; ++w)
    frame_.axes[axis * screen_.grid.words + w] = rounded(2 * w) | rounded(2 * w + 1) << 16;
}

// No eigenvalue of the axes' dot products exceeds the largest sum of a row's magnitudes.
bool ByteScreen::measure_stretch() {
  const std::int64_t words = screen_.grid.words;
  std::array<std::int64_t, longest_prefix> sums{};
  for (std::int64_t a = 0; a < axis_count(); ++a) {
    for (std::int64_t b = 0; b <= a; ++b) {
      const std::int64_t size =
          std::abs(grid_kernels_.dot(frame_.axes + a * words, frame_.axes + b * words, words));
      sums[a] += size;
      if (b < a) sums[b] += size;
    }
  }
  constexpr auto none = static_cast<std::int64_t>(axis_length * axis_length);
  const auto excess = static_cast<double>(std::max<std::int64_t>(std::ranges::max(sums) - none, 0));
  stretch_ = none + static_cast<std::int64_t>(excess * screen_.bound_scale);
  return stretch_ <= most_stretch;
}

void ByteScreen::find_coordinates(std::span<const Word* const> points, std::int32_t* out) const {
  const std::int64_t words = screen_.grid.words;
  if (!is_prefix_) {
    for (const Word* const point : points) {
      grid_kernels_.subtract(point, frame_.centre, words, out);
      std::fill(out + coordinates_, out + stride(), 0);
      out += stride();
    }
    return;
  }
  std::array<const Word*, projected_rows> rows{};
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = points[std::min(i, points.size() - 1)];
  for (std::int64_t first = 0; first < stride(); first += panel_centroids) {
    const auto strips = static_cast<int>(
        std::min<std::int64_t>(coordinates_ - first, panel_centroids) / strip_centroids);
    grid_kernels_.project(
        {frame_.axis_panels + first * words, frame_.axis_biases + first, strips, words},
        rows.data(), out + first, stride());
  }
  for (const Word* const point : points) {
    std::int64_t rest = stretch_ * grid_kernels_.squared_distance(point, frame_.centre, words);
    for (std::int64_t i = 0; i < axis_count(); ++i) rest -= std::int64_t{out[i]} * out[i];
    const double each = std::sqrt(std::max(0.0, static_cast<double>(rest)) / rest_bytes);
    std::fill_n(out + axis_count(), rest_bytes, static_cast<std::int32_t>(each) - usual_rest_);
    std::fill(out + coordinates_, out + stride(), 0);
    out += stride();
  }
}

/// The most that a wrapping kernel adds to one sum, as a squared distance.
double ByteScreen::longest_in_one_sum(const std::int32_t* row, const std::int32_t* centroid) const {
  float longest = 0;
  for (std::int64_t first = 0; first < stride(); first += 4 * segment_words) {
    std::array<float, 4> sums{};
    for (std::int64_t at = first; at < std::min(first + 4 * segment_words, stride()); at += 4) {
      for (int i = 0; i < 4; ++i) {
        const float apart = static_cast<float>(row[at + i]) - static_cast<float>(centroid[at + i]);
        sums[i] += apart * apart;
      }
    }
    longest = std::max({longest, sums[0] + sums[1], sums[2] + sums[3]});
  }
  return longest;
}

void ByteScreen::fit_scale(std::span<const Word* const> rows_then_centroids,
                           std::int32_t* scratch) {
  const std::int64_t count = std::ssize(rows_then_centroids);
  const auto point = [&](std::int64_t index) { return scratch + index * stride(); };
  usual_rest_ = 0;
  for (std::int64_t first = 0; first < count; first += projected_rows) {
    // The last ones overlap those before, since a whole tile is written.
    const std::int64_t start = std::min(first, count - projected_rows);
    find_coordinates(rows_then_centroids.subspan(start, projected_rows), point(start));
  }
  if (is_prefix_) {
    std::int64_t total = 0;
    for (std::int64_t i = 0; i < count; ++i) total += point(i)[axis_count()];
    usual_rest_ = static_cast<std::int32_t>(total / count);
    for (std::int64_t i = 0; i < count; ++i)
      std::fill_n(point(i) + axis_count(), rest_bytes, point(i)[axis_count()] - usual_rest_);
  }

  const auto [lowest, highest] = std::minmax_element(point(0), point(count));
  const double gain = std::sqrt(static_cast<double>(stretch_));
  double scale =
      std::min(1 / gain, kernel_->limit() / double{1.0 * std::max({-*lowest, *highest, 1})});
  for (std::int64_t row = 0; kernel_->wraps && row < count / 2; ++row) {
    // A sum wraps at a squared distance of 2^17, and this leaves room for pairs not tried.
    for (std::int64_t c = count / 2 + row % 2; c < count; c += 2)
      scale = std::min(scale, std::sqrt(0x1.8p16 / (1 + longest_in_one_sum(point(row), point(c)))));
  }
  scale_ = static_cast<float>(scale);
  steps_ = static_cast<float>(scale_ * gain);
}

}  // namespace tilemeans::detail
