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
      arrays_(make_arrays(residents)),
      sample_(context.all_rows, true, context.host_memory) {
  if (residents.row_bytes > 0) copy_rows(context, residents);
}

CudaArrays ResidentMemory::make_arrays(const Residents& residents) {
  auto* const data = arena_.take<std::byte>(residents.array_bytes);
  return {session_, data, residents.state_bytes,
          take_sort_buffers(arena_, residents.ranked, residents.ranked), pinned_.data()};
}

void ResidentMemory::copy_rows(const BackendContext& context, const Residents& residents) {
  const Rows& all = context.all_rows;
  auto* const values = arena_.take<std::byte>(residents.row_bytes);
  const std::int64_t row_bytes =
      round_up<std::int64_t>(std::max(all.row_bytes(), all.scratch_bytes_per_row()), 8);
  std::byte* const staging =
      session_.transfer.emplace(context.host_memory, 2 * residents.staging_bytes).data();
  const DataType type = is_narrow(all.stored_type()) ? all.stored_type() : all.type();
  const DrainGuard drain(session_.uploads);
  Uploader(context, session_,
           {{staging, staging + residents.staging_bytes},
            {},
            residents.staging_bytes / row_bytes,
            row_bytes},
           false)
      .send(all, type, 0, all.count(), values, nullptr);
  copy_ = AnyView{values, type, all.count(), all.features(), all.features(), 1, true};
}

}  // namespace tilemeans::detail
