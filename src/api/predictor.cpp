#include <tilemeans/predictor.hpp>

#include <array>
#include <optional>
#include <string>

#include "src/api/scaled_model.hpp"
#include "src/backend/cpu/batch_labeller.hpp"
#include "src/runtime/ladder.hpp"

namespace tilemeans {

using namespace detail;

// The CPU side is always ready, so that it can take over from a GPU that fails without allocating.
class Predictor::Impl {
 public:
  Impl(Model model, const Execution& execution)
      : model_(std::move(model)),
        data_(checked_against(execution)),
        may_use_cpu_(execution.device.kind != Device::Kind::cuda),
        largest_(largest_safe_value(data_.features)),
        memory_(execution.host_resource),
        scaled_(data_, memory_, largest_),
        scratch_(memory_, scratch_bytes()),
        cpu_(scaled_.centroids(), memory_) {
    if (execution.device.kind == Device::Kind::cpu || (may_use_cpu_ && !gpu_is_present())) return;
    try {
      with_retries([&] { start_gpu(execution); });
    } catch (const Error&) {
      if (!may_use_cpu_) throw;
    }
  }

  void predict(const Input& batch, DeviceLabels labels, bool labels_on_device) {
    const DefaultFloatModes modes;
    check_features(data_, batch.features());
    Rows rows(batch, read_device_rows);
    rows.set_scaling(scaling_of(data_));
    if (labels.size != rows.count() || (labels.data == nullptr && labels.size > 0)) {
      throw InvalidArgument("there is room for " +
                            std::to_string(labels.data == nullptr ? 0 : labels.size) +
                            " labels, but the batch has " + std::to_string(rows.count()) + " rows");
    }
    if (rows.count() == 0) return;
    // A batch that the GPU refuses goes on to the CPU, which names the bad value.
    if (labeller_ && rows.view() != nullptr && on_gpu(*rows.view(), labels, labels_on_device))
      return;

    std::array<std::int32_t, CpuBatchLabeller::block_rows> staged{};
    for (std::int64_t first = 0; first < rows.count(); first += std::ssize(staged)) {
      const RowBlock block =
          rows.read(first, std::min(std::ssize(staged), rows.count() - first), scratch_.data());
      check_values(block, rows.type(), data_.features, largest_, "row", data_.columns);
      if (data_.metric == Metric::cosine)
        check_directions(block, rows.type(), data_.features, "row");
      cpu_.label(block, rows.type(), labels_on_device ? staged.data() : labels.data + first);
      if (labels_on_device)
        write_to_device(labels.data + first, staged.data(), 4 * block.count, labels.stream);
    }
  }

 private:
  /// Enough for a block of float64 rows, their staging copy and their weights.
  std::int64_t scratch_bytes() const {
    return CpuBatchLabeller::block_rows * (16 * model_.features() + 8);
  }

  const ModelData& checked_against(const Execution& execution) const {
    check_execution(execution);
    const ModelData& data = ModelAccess::data(model_);
    const std::int64_t needed =
        ScaledModel::bytes(data) + scratch_bytes() + CpuBatchLabeller::bytes(data.k, data.features);
    if (const std::int64_t budget = host_budget(execution); needed > budget) {
      throw shortage({.summary = {.peak_host_bytes = needed, .minimum_host_bytes = needed}},
                     {budget});
    }
    return data;
  }

  void start_gpu(const Execution& execution) {
    gpu_ = open_gpu(execution.device.ordinal, nullptr, execution.device_resource, device_bytes_);
    const std::int64_t budget =
        execution.device_memory > 0 ? execution.device_memory : gpu_->usable_bytes();
    labeller_ = gpu_->start_labeller(scaled_.centroids(), scaling_of(data_), memory_, budget,
                                     host_budget(execution) - memory_.counter().held());
  }

  bool on_gpu(const AnyView& batch, DeviceLabels labels, bool labels_on_device) {
    try {
      return labeller_->label(batch, largest_, labels.data, labels_on_device, labels.stream);
    } catch (const DeviceError&) {
      if (!may_use_cpu_ || batch.on_device || labels_on_device) throw;
      labeller_.reset();
      return false;
    }
  }

  Model model_;
  const ModelData& data_;
  bool may_use_cpu_;
  double largest_;
  HostMemory memory_;
  MemoryCounter device_bytes_;
  ScaledModel scaled_;
  HostArray<std::byte> scratch_;
  CpuBatchLabeller cpu_;
  std::unique_ptr<Gpu> gpu_;
  std::unique_ptr<GpuBatchLabeller> labeller_;
};

Predictor::Predictor(const Model& model, const Execution& execution)
    : impl_(at_api_boundary([&] { return std::make_unique<Impl>(model, execution); })) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

void Predictor::predict(const Input& batch, std::span<std::int32_t> labels) {
  impl_->predict(batch, {labels.data(), std::ssize(labels)}, false);
}

void Predictor::predict(const Input& batch, DeviceLabels labels) {
  impl_->predict(batch, labels, true);
}

}  // namespace tilemeans
