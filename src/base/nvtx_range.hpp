#pragma once

namespace tilemeans::detail {

/// Names a stretch of one thread's work for Nsight. Does nothing in a build without NVTX.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) noexcept;
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();  // NOLINT(performance-trivially-destructible): only without NVTX.
};

}  // namespace tilemeans::detail
