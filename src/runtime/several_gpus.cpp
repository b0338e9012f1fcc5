#include "src/runtime/several_gpus.hpp"

#include <algorithm>
#include <utility>

#include "src/backend/split_passes.hpp"

namespace tilemeans::detail {

SeveralGpus::SeveralGpus(Call& call) : call_(call) {
  for (const Device device : call.execution.devices) {
    require_gpu(device.ordinal);
    for (int copy = 0; copy < call.tuning.shares_per_gpu; ++copy) members_.push_back({device});
  }
  for (Member& member : members_) {
    try {
      member.gpu = with_retries([&] {
        return open_gpu(member.device.ordinal, nullptr, call.execution.device_resource,
                        call.device_bytes);
      });
    } catch (const Error& error) {
      if (!give_up(member.device, error)) throw;
    }
  }
  if (call.execution.monitor.on_sample)
    call.watcher.watch_gpu(
        std::ranges::find(members_, false, &Member::has_failed)->gpu->pci_bus_id());
}

bool SeveralGpus::give_up(Device device, const Error& error) {
  const auto is_left = [&](const Member& member) {
    return !member.has_failed && member.device != device;
  };
  if (std::ranges::none_of(members_, is_left)) return false;
  for (Member& member : members_) member.has_failed = !is_left(member);
  call_.warn(std::string("the other GPUs take over: ") + error.what());
  return true;
}

void SeveralGpus::release() noexcept {
  for (const Member& member : members_) {
    if (member.gpu) member.gpu->release();
  }
}

/// The roomiest come first.
std::vector<SeveralGpus::Room> SeveralGpus::measure_rooms(const Budgets& wished) {
  std::vector<Room> rooms;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    const Member& member = members_[index];
    if (member.has_failed) continue;
    try {
      const std::int64_t free = trusts_device_budget(call_.execution)
                                    ? wished.device
                                    : member.gpu->usable_bytes() + member.gpu->workspace_bytes();
      const auto ceiling = wished.of_member.find(index);
      rooms.push_back(
          {index, std::min({wished.device, free / call_.tuning.shares_per_gpu,
                            ceiling != wished.of_member.end() ? ceiling->second : free})});
    } catch (const Error& error) {
      if (!give_up(member.device, error)) throw;
    }
  }
  std::ranges::sort(rooms, {},
                    [](const Room& room) { return std::pair(-room.bytes, room.member); });
  return rooms;
}

WholePlan SeveralGpus::plan(const Job& job, const CallNeeds& needs, const Budgets& wished) {
  std::vector<Room> rooms = measure_rooms(wished);
  const GpuSpec roomiest = members_[rooms.front().member].gpu->spec();
  const Budgets budgets{wished.host, rooms.front().bytes, wished.may_spill};
  WholePlan alone = plan_on_host_arrays(job, needs, &roomiest, budgets, call_.tuning);
  for (; rooms.size() > 1; rooms.pop_back()) {
    std::optional<WholePlan> shared = share_out(rooms, job, needs, wished);
    if (!shared) continue;
    // In less memory the call goes on with one GPU.
    shared->summary.minimum_host_bytes = alone.summary.minimum_host_bytes;
    shared->summary.minimum_device_bytes = alone.summary.minimum_device_bytes;
    return *shared;
  }
  alone.shares = {{rooms.front().member, job, alone.gpu.value(), alone.allowed_room(budgets)}};
  alone.summary.shares = {{alone.summary.device, job.rows, alone.summary.rung}};
  return alone;
}

std::optional<WholePlan> SeveralGpus::share_out(std::vector<Room> rooms, const Job& job,
                                                const CallNeeds& needs,
                                                const Budgets& wished) const {
  if (rooms.back().bytes <= 0) return std::nullopt;
  std::ranges::sort(rooms, {}, &Room::member);
  const std::int64_t count = std::ssize(rooms);
  WholePlan plan;
  std::int64_t host_bytes = needs.held + needs.scratch_bytes;
  const std::int64_t buffer = SplitPasses::label_buffer_bytes(job);
  plan.buffers_labels = job.task != Task::transform && buffer <= (wished.host - host_bytes) / 4;
  if (plan.buffers_labels) host_bytes += buffer;
  const std::int64_t host_share = (wished.host - host_bytes) / count;

  Int128 room_left = 0;
  for (const Room& room : rooms) room_left += room.bytes;
  std::int64_t rows_left = job.rows;
  for (const Room& room : rooms) {
    Job own = job;
    own.rows = static_cast<std::int64_t>(Int128{rows_left} * room.bytes / room_left);
    own.threads = std::max(job.threads / static_cast<int>(count), 1);
    if (own.rows == 0) return std::nullopt;
    rows_left -= own.rows;
    room_left -= room.bytes;

    const GpuSpec spec = members_[room.member].gpu->spec();
    const Budgets budgets{host_share, room.bytes, wished.may_spill};
    const WholePlan share = plan_on_host_arrays(own, {.held = SplitPasses::bytes_per_share(job)},
                                                &spec, budgets, call_.tuning);
    if (!share.fits(budgets)) return std::nullopt;
    if (plan.shares.empty()) {
      plan.summary = share.summary;
      plan.gpu = share.gpu;
    }
    plan.shares.push_back({room.member, own, share.gpu.value(), share.allowed_room(budgets)});
    plan.summary.shares.push_back({share.summary.device, own.rows, share.summary.rung});
    plan.summary.rung = std::max(plan.summary.rung, share.summary.rung);
    plan.summary.peak_device_bytes =
        std::max(plan.summary.peak_device_bytes, share.summary.peak_device_bytes);
    host_bytes += share.summary.peak_host_bytes;
  }
  plan.summary.threads = job.threads;
  plan.summary.peak_host_bytes = host_bytes;
  allow_for_scanning(plan.summary, needs, wished);
  return plan;
}

std::unique_ptr<Passes> SeveralGpus::lay_out(const BackendContext& context, const Rows& rows,
                                             const Job& job, const WholePlan& plan) {
  for (std::size_t index = 0; index < members_.size(); ++index) {
    if (members_[index].gpu && std::ranges::count(plan.shares, index, &SharePlan::member) == 0)
      members_[index].gpu->release();
  }
  const auto lay_out_share = [&](std::size_t index, const BackendContext& own, const Rows& slice) {
    const SharePlan& share = plan.shares[index];
    return members_[share.member].gpu->lay_out(own, slice, share.job, share.gpu, {}, share.allowed);
  };
  if (plan.shares.size() == 1) return lay_out_share(0, context, rows);
  std::vector<Job> jobs;
  jobs.reserve(plan.shares.size());
  for (const SharePlan& share : plan.shares) jobs.push_back(share.job);
  auto passes =
      std::make_unique<SplitPasses>(context, rows, job, jobs, plan.buffers_labels, lay_out_share);
  return passes->is_whole() ? std::move(passes) : nullptr;
}

}  // namespace tilemeans::detail
