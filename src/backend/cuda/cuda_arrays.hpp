#pragma once

#include "src/backend/arrays.hpp"
#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/backend/cuda/session.hpp"

namespace tilemeans::detail {

/// It owns no memory.
class CudaArrays final : public DeviceArrays {
 public:
  /// `pinned` has room for a small read and then the state.
  CudaArrays(Session& session, std::byte* data, std::int64_t state_bytes, const SortBuffers& sort,
             std::byte* pinned)
      : session_(session), data_(data), state_bytes_(state_bytes), sort_(sort), pinned_(pinned) {}

  void run(const Step& step) override;
  void sort(std::span<Ranked> ranking) override;
  void fill_bytes(void* to, unsigned char byte, std::int64_t bytes) override;

  std::byte* data() const override { return data_; }
  void start_download() override;
  bool has_downloaded() const override { return session_.last_reached() >= download_mark_; }
  std::span<const std::byte> downloaded() override;
  bool wind_down() noexcept override { return session_.wind_down(); }
  double seconds() const override { return session_.seconds(); }

 private:
  void copy_bytes(void* to, const void* from, std::int64_t bytes) override;
  void write_bytes(void* to, const void* from, std::int64_t bytes) override;
  void read_bytes(void* out, const void* from, std::int64_t bytes) override;

  Session& session_;
  std::byte* data_;
  std::int64_t state_bytes_;
  SortBuffers sort_;
  std::byte* pinned_;
  std::int64_t download_mark_ = 0;
};

}  // namespace tilemeans::detail
