#pragma once

#include <optional>

#include "src/backend/cuda/cuda_arrays.hpp"
#include "src/backend/cuda/cuda_passes.hpp"

namespace tilemeans::detail {

/// What a fit keeps on the GPU from its start to its end.
class ResidentMemory : Immovable {
 public:
  ResidentMemory(const BackendContext& context, const Residents& residents,
                 const DeviceAllocator& allocator, Session& session);
  ~ResidentMemory() { session_.wind_down(); }

  DeviceArrays& arrays() { return arrays_; }
  ResidentViews views() const { return {copy_ ? &*copy_ : nullptr, sample_.rows()}; }

 private:
  CudaArrays make_arrays(const Residents& residents);
  void copy_rows(const BackendContext& context, const Residents& residents);

  Session& session_;
  ResidentBytes bytes_;
  DeviceBuffer memory_;
  TransferBuffer pinned_;
  Arena arena_;
  CudaArrays arrays_;
  RowSample sample_;
  std::optional<AnyView> copy_;
};

}  // namespace tilemeans::detail
