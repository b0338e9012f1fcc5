// Copies between a caller's device memory and the host. They take no device memory.

#include <algorithm>
#include <vector>

#include "src/backend/cuda/gpu.hpp"
#include "src/backend/cuda/resources.hpp"

namespace tilemeans::detail {
namespace {

/// Columns come over in tiles of this shape, and are transposed on the host.
constexpr std::int64_t tile_rows = 512;
constexpr std::int64_t tile_features = 64;

/// A stream on the GPU that holds `pointer`, behind the work that the caller has queued.
struct FollowingStream {
  FollowingStream(const void* pointer, const char* what, Stream caller)
      : scope(device_holding(pointer, what)) {
    // On another thread that handle names another stream. The legacy one waits for all of them.
    const bool misnamed = caller == cudaStreamPerThread && ThreadPool::is_helper_thread();
    caller_ready.order(misnamed ? cudaStreamLegacy : caller, stream);
  }

  DeviceScope scope;
  Event caller_ready;
  OwnedStream stream;
};

void download_columns(const AnyView& view, const OwnedStream& stream, std::byte* out) {
  const std::int64_t size = size_of(view.type);
  std::vector<std::byte> buffer(std::min(tile_rows, view.rows) * tile_features * size);
  const DrainGuard drain(stream);
  for (std::int64_t row = 0; row < view.rows; row += tile_rows) {
    for (std::int64_t feature = 0; feature < view.features; feature += tile_features) {
      const std::int64_t rows = std::min(tile_rows, view.rows - row);
      const std::int64_t features = std::min(tile_features, view.features - feature);
      const auto* corner =
          static_cast<const std::byte*>(view.data) + (row + feature * view.feature_stride) * size;
      stream.copy_lines(buffer.data(), rows * size, corner, view.feature_stride * size, rows * size,
                        features);
      stream.wait();
      pack_rows({buffer.data(), view.type, rows, features, 1, rows},
                out + (row * view.features + feature) * size, view.features);
    }
  }
}

}  // namespace

void read_device_rows(const AnyView& view, std::int64_t first, std::int64_t count, void* out) {
  if (count == 0) return;
  const FollowingStream following(view.data, "the rows", view.stream);
  const OwnedStream& stream = following.stream;
  const AnyView part = rows_of(view, first, count);
  const std::int64_t size = size_of(view.type);
  const std::int64_t row_bytes = view.features * size;
  auto* rows = static_cast<std::byte*>(out);
  if (view.feature_stride == 1 || view.features == 1) {
    stream.copy_lines(rows, row_bytes, part.data, view.row_stride * size, row_bytes, count);
  } else if (view.row_stride == 1 || count == 1) {
    download_columns(part, stream, rows);
  } else {
    for (std::int64_t feature = 0; feature < view.features; ++feature) {
      stream.copy_lines(
          rows + feature * size, row_bytes,
          static_cast<const std::byte*>(part.data) + feature * view.feature_stride * size,
          view.row_stride * size, size, count);
    }
  }
  stream.wait();
}

void write_to_device(void* destination, const void* source, std::int64_t bytes, Stream stream) {
  const FollowingStream following(destination, "the outputs", stream);
  following.stream.copy_bytes(destination, source, bytes);
  following.stream.wait();
}

}  // namespace tilemeans::detail
