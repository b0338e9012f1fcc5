#include "src/api/device_outputs.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "src/base/arena.hpp"
#include "src/runtime/call.hpp"

namespace tilemeans::detail {
namespace {

template <class T>
void check_output(const DeviceOutput<T>& output, std::int64_t count, std::string_view noun) {
  if (output.data == nullptr && output.size == 0) return;
  check_room(output.data, output.size, count, noun);
  // A pointer that no GPU holds is refused here, and not after the fit.
  if (count > 0) write_output(output.data, nullptr, 0, output.stream);
}

}  // namespace

void check_room(const void* data, std::int64_t size, std::int64_t count, std::string_view noun) {
  const std::int64_t room = data == nullptr ? 0 : size;
  if (room == count && size == count) return;
  throw InvalidArgument("there is room for " + std::to_string(room) + " " + std::string(noun) +
                        ", but there are " + std::to_string(count));
}

void check_device_outputs(const Options& options, const Rows& rows) {
  check_output(options.device_labels, rows.count(), "labels");
  std::visit(
      [&](const auto& output) {
        check_output(output, saturating_product(options.k, rows.features()), "values of centroids");
      },
      options.device_centroids);
}

void write_device_centroids(const Options& options, const Model& model) {
  const auto write = [&]<class T>(const DeviceOutput<T>& output) {
    constexpr std::int64_t piece = 1 << 14;
    for (std::int64_t first = 0; first < output.size; first += piece) {
      const auto wide = model.centroids().subspan(first, std::min(piece, output.size - first));
      const std::vector<T> values(wide.begin(), wide.end());
      write_output(output.data + first, values.data(), std::ssize(values) * sizeof(T),
                   output.stream);
    }
  };
  std::visit(write, options.device_centroids);
}

}  // namespace tilemeans::detail
