#include "src/backend/cuda/resident_memory.hpp"

#include <algorithm>

#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::detail {

ResidentMemory::ResidentMemory(const BackendContext& context, const Residents& residents,
                               const DeviceAllocator& allocator, Session& session)
    : session_(session),
      bytes_(residents, context.all_rows.features()),
      memory_(allocator, bytes_.device, session.stream),
      pinned_(context.host_memory, bytes_.pinned),
      arena_(memory_.data(), device_alignment),
      arrays_(make_arrays(residents)) {
  sample_frame(context);
  if (residents.row_bytes > 0) copy_rows(context, residents);
}

CudaArrays ResidentMemory::make_arrays(const Residents& residents) {
  auto* const data = arena_.take<std::byte>(residents.array_bytes);
  return {session_, data, residents.state_bytes,
          take_sort_buffers(arena_, residents.ranked, residents.ranked), pinned_.data()};
}

void ResidentMemory::sample_frame(const BackendContext& context) {
  const Rows& all = context.all_rows;
  const std::int64_t count = std::min(frame_rows, all.count());
  const std::int64_t step = all.count() / count;
  const std::int64_t features = all.features();
  frame_values_ = HostArray<double>(context.host_memory, count * features);
  frame_sample_ = {frame_values_.data(), count, features};
  const HostArray<std::byte> scratch(context.host_memory, count * (16 * features + 16));
  if (!all.on_device()) {
    for (std::int64_t i = 0; i < count; ++i)
      all.copy_row(i * step, scratch.data(), &frame_values_[i * features]);
    return;
  }
  AnyView view = rows_of(*all.view(), 0, count);
  view.row_stride *= step;
  Rows spaced(InputAccess::from_view(view), read_device_rows);
  spaced.set_scaling(all.scaling());
  with_compute_type(all.type(), [&]<class Row>(Row) {
    std::copy_n(static_cast<const Row*>(spaced.read(0, count, scratch.data()).values),
                count * features, frame_values_.data());
  });
}

void ResidentMemory::copy_rows(const BackendContext& context, const Residents& residents) {
  const Rows& all = context.all_rows;
  auto* const values = arena_.take<std::byte>(residents.row_bytes);
  const std::int64_t row_bytes =
      round_up<std::int64_t>(std::max(all.row_bytes(), all.scratch_bytes_per_row()), 8);
  std::byte* const staging =
      session_.transfer.emplace(context.host_memory, 2 * residents.staging_bytes).data();
  const DrainGuard drain(session_.uploads);
  Uploader(context, session_,
           {{staging, staging + residents.staging_bytes},
            {},
            residents.staging_bytes / row_bytes,
            row_bytes},
           false)
      .send(all, 0, all.count(), values, nullptr);
  copy_ = AnyView{values, all.type(), all.count(), all.features(), all.features(), 1, true};
}

}  // namespace tilemeans::detail
