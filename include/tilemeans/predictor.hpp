#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <tilemeans/execution.hpp>
#include <tilemeans/export.hpp>
#include <tilemeans/input.hpp>
#include <tilemeans/model.hpp>

namespace tilemeans {

/// Labels small batches with low latency: centroids are prepared once, and `predict` allocates
/// nothing. It takes host and device views of any length. Use one predictor per thread.
class TILEMEANS_API Predictor {
 public:
  explicit Predictor(const Model& model, const Execution& execution = {});
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  /// The labels are complete on return, and equal those of `Model::predict`.
  void predict(const Input& batch, std::span<std::int32_t> labels);
  void predict(const Input& batch, DeviceLabels labels);

  /// The plan in use, and the warnings and fallbacks that led to it.
  const Report& report() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tilemeans
