#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "src/backend/cpu/plan/screen_workspace.hpp"
#include "src/backend/cpu/screen/screen.hpp"

namespace tilemeans::detail {

/// Takes grid points to bytes by a map that lengthens no distance, so that bytes give lower bounds.
/// It keeps all features, or else a *prefix*: the coordinates along some axes, and the length of
/// what those leave out. docs/exactness.md has the proof.
class ByteScreen {
 public:
  /// The length of the rest takes this many bytes, so that it needs no wider range than the others.
  static constexpr int rest_bytes = 4;

  struct Source {
    const Word* point;
    float margin;
    Word* out;
  };

  /// For all features. The frame has its centre.
  ByteScreen(const ByteKernel& kernel, const Screen& screen, const ByteFrameBuffers& frame);

  /// Changes to a prefix of so many bytes, from the first columns of a features x `columns` matrix.
  /// They need not be orthonormal, but it returns false if they are far from that.
  bool take_prefix(const float* axes, std::int64_t columns, std::int64_t bytes);

  /// Sets the finest scale that suits as many typical rows as centroids.
  void fit_scale(std::span<const Word* const> rows_then_centroids, std::int32_t* scratch);

  /// Rounds source(i) for each i below `count`, and calls take(i, norm or bias, margin).
  template <class SourceAt, class Take>
  void round(Side side, int count, SourceAt source_at, Take take) const {
    alignas(64) std::array<std::int32_t, most_byte_features> scratch;
    const int at_once = is_prefix() ? projected_rows : 1;
    for (int first = 0; first < count; first += at_once) {
      const int size = std::min(at_once, count - first);
      std::array<const Word*, projected_rows> points{};
      for (int i = 0; i < size; ++i) points[i] = source_at(first + i).point;
      find_coordinates(std::span(points).first(size), scratch.data());
      for (int i = 0; i < size; ++i) {
        const Source source = source_at(first + i);
        const BytePoint point = round_to_bytes(*kernel_, side, &scratch[i * stride()], coordinates_,
                                               scale_, source.out);
        take(first + i, point.offset, screen_.margin(point.residual) + source.margin * steps_);
      }
    }
  }

  const ByteKernel& kernel() const { return *kernel_; }
  bool is_prefix() const { return is_prefix_; }
  std::int64_t words() const { return kernel_->words(coordinates_); }
  /// Of its own, in a step of the grid. At most 1.
  float steps() const { return steps_; }

 private:
  std::int64_t axis_count() const { return coordinates_ - rest_bytes; }
  std::int64_t stride() const { return round_up<std::int64_t>(coordinates_, panel_centroids); }
  void round_axis(const float* axes, std::int64_t columns, std::int64_t axis);
  bool measure_stretch();
  void find_coordinates(std::span<const Word* const> points, std::int32_t* out) const;
  double longest_in_one_sum(const std::int32_t* row, const std::int32_t* centroid) const;

  const ByteKernel* kernel_;
  Screen screen_;
  ScreenKernels grid_kernels_;
  ByteFrameBuffers frame_;
  bool is_prefix_ = false;
  std::int64_t coordinates_;
  /// The axes lengthen no squared distance by more than this factor.
  std::int64_t stretch_ = 1;
  std::int32_t usual_rest_ = 0;
  float scale_ = 1;  ///< From coordinates to bytes.
  float steps_ = 1;
};

}  // namespace tilemeans::detail
