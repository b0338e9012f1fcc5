#include "src/backend/cuda/cuda_arrays.hpp"

#include <cstring>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/steps.cuh"

namespace tilemeans::detail {

void CudaArrays::run(const Step& step) {
  const DeviceScope scope(session_.spec.ordinal);
  check_launch(launch_step(step, session_.stream.get()), "launch_step");
}

void CudaArrays::sort(std::span<Ranked> ranking) {
  const DeviceScope scope(session_.spec.ordinal);
  check_launch(
      improve_ranking({ranking.data(), std::ssize(ranking), true, sort_}, session_.stream.get()),
      "improve_ranking");
}

void CudaArrays::fill_bytes(void* to, unsigned char byte, std::int64_t bytes) {
  const DeviceScope scope(session_.spec.ordinal);
  session_.stream.fill(static_cast<std::byte*>(to), bytes, byte);
}

void CudaArrays::copy_bytes(void* to, const void* from, std::int64_t bytes) {
  const DeviceScope scope(session_.spec.ordinal);
  if (to != from) session_.stream.copy_bytes(to, from, bytes);
}

void CudaArrays::write_bytes(void* to, const void* from, std::int64_t bytes) {
  if (bytes == 0) return;
  const DeviceScope scope(session_.spec.ordinal);
  // Nothing may throw while a copy of the caller's memory is under way.
  session_.wait();
  const DrainGuard drain(session_.stream);
  session_.stream.copy_bytes(to, from, bytes);
  session_.stream.wait();
}

void CudaArrays::read_bytes(void* out, const void* from, std::int64_t bytes) {
  const DeviceScope scope(session_.spec.ordinal);
  if (bytes > small_read_bytes) return write_bytes(out, from, bytes);
  session_.stream.copy_bytes(pinned_, from, bytes);
  session_.wait();
  std::memcpy(out, pinned_, bytes);
}

void CudaArrays::start_download() {
  const DeviceScope scope(session_.spec.ordinal);
  session_.stream.copy(pinned_ + small_read_bytes, data_, state_bytes_);
  download_mark_ = session_.next_mark();
}

std::span<const std::byte> CudaArrays::downloaded() {
  const DeviceScope scope(session_.spec.ordinal);
  if (!has_downloaded()) session_.wait();
  return {pinned_ + small_read_bytes, static_cast<std::size_t>(state_bytes_)};
}

}  // namespace tilemeans::detail
