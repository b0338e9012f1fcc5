#include "src/backend/cuda/gpu.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <utility>

#include "src/backend/cuda/cuda_passes.hpp"
#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/backend/cuda/probe.hpp"
#include "src/backend/cuda/resident_memory.hpp"

namespace tilemeans::detail {
namespace {

/// Left free for the kernels that CUDA and cuBLAS load on first use, and for threads' stacks.
constexpr std::int64_t largest_reserve = std::int64_t{768} << 20;

/// One failure may be passing pressure on memory. After this many, work goes on without cuBLAS.
constexpr int tolerated_cublas_failures = 2;

int device_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  if (count == 0) check(cudaErrorNoDevice, "cudaGetDeviceCount");
  return count;
}

/// For a call about a GPU that need not be the current one.
void check_about(int ordinal, cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw_cuda_error(status, {.name = call, .device = ordinal});
}

int attribute(cudaDeviceAttr which, int ordinal) {
  int value = 0;
  check_about(ordinal, cudaDeviceGetAttribute(&value, which, ordinal), "cudaDeviceGetAttribute");
  return value;
}

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  check_about(ordinal, cudaGetDeviceProperties(&properties, ordinal), "cudaGetDeviceProperties");
  return properties;
}

struct MemoryInfo {
  std::int64_t free;
  std::int64_t total;
};

MemoryInfo memory_info(int ordinal) {
  const DeviceScope scope(ordinal);
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return {static_cast<std::int64_t>(free), static_cast<std::int64_t>(total)};
}

/// Keeps a buffer that is large enough and not too large, or makes another.
template <class Buffer, class Make>
void fit_buffer(std::optional<Buffer>& buffer, std::int64_t needed, std::int64_t wanted,
                std::int64_t allowed, Make make) {
  allowed = std::max(allowed, needed);
  if (buffer && buffer->bytes() >= needed && buffer->bytes() <= allowed) return;
  buffer.reset();
  make(std::clamp(wanted, needed, allowed));
}

std::string identity_of(int ordinal) {
  const cudaDeviceProp properties = properties_of(ordinal);
  return {std::begin(properties.uuid.bytes), std::end(properties.uuid.bytes)};
}

class CudaBackend final : public GpuBackend {
 public:
  CudaBackend(int ordinal, DeviceMemoryResource* resource, MemoryCounter& counter)
      : spec_{
            .ordinal = ordinal,
            .compute_capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor, ordinal) +
                                  attribute(cudaDevAttrComputeCapabilityMinor, ordinal),
            .multiprocessors = attribute(cudaDevAttrMultiProcessorCount, ordinal),
            .multiprocessor_bytes = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor, ordinal),
            .l2_bytes = attribute(cudaDevAttrL2CacheSize, ordinal),
            .single_to_double_ratio =
                attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio, ordinal)},
        card_(identity_of(ordinal)),
        allocator_{.resource = resource, .counter = &counter} {
    memory_info(ordinal);  // Creates the context, for which there may be no room.
  }

  GpuSpec spec() const override { return spec_; }

  std::string pci_bus_id() const override {
    std::array<char, 32> text{};
    ignore(cudaDeviceGetPCIBusId(text.data(), static_cast<int>(text.size()) - 1, spec_.ordinal));
    return text.data();
  }

  std::int64_t usable_bytes() override {
    const MemoryInfo memory = memory_info(spec_.ordinal);
    // A caller's pool may hold most of the card, and CUDA counts all of that as used.
    const std::int64_t free =
        allocator_.resource != nullptr ? std::max(memory.free, memory.total / 2) : memory.free;
    return free - std::min(free / 8, largest_reserve);
  }

  std::int64_t workspace_bytes() const override {
    return session_ && session_->workspace ? session_->workspace->bytes() : 0;
  }

  DeviceArrays& settle(const BackendContext& context, const Residents& residents) override {
    const DeviceScope scope(spec_.ordinal);
    release();
    return residents_.emplace(context, residents, allocator_, session_.emplace(spec_, context.poll))
        .arrays();
  }

  std::unique_ptr<Passes> lay_out(const BackendContext& context, const Rows& rows, const Job& job,
                                  const GpuPlan& plan, LayoutRoom wanted,
                                  LayoutRoom allowed) override {
    const DeviceScope scope(spec_.ordinal);
    Session& session = session_ ? *session_ : session_.emplace(spec_, context.poll);
    session.poll_through(context.poll);
    const std::optional<Failure> failure =
        prepare(session, context.host_memory, job, plan, wanted, allowed);
    if (!failure) {
      return std::make_unique<CudaPasses>(context, rows, job, plan, session,
                                          residents_ ? residents_->views() : ResidentViews{});
    }
    strike(*failure);
    // A machine need not have cuBLAS for it to race.
    if (session.cublas || !uses_cublas(failure->method) || uses_cublas(plan.method)) {
      context.warn("the " + std::string(to_string(failure->method)) + " path is not used on GPU " +
                   std::to_string(spec_.ordinal) + ", which is slower for it: " + failure->problem);
    }
    return nullptr;
  }

  void release() noexcept override {
    residents_.reset();
    session_.reset();
  }

  KernelPath describe(GpuMethod method) {
    KernelPath path{.name = std::string(to_string(method))};
    const DeviceScope scope(spec_.ordinal);
    if (const int least = least_compute_capability(method); spec_.compute_capability < least) {
      path.problem = "it needs compute capability " + std::to_string(least / 10) + "." +
                     std::to_string(least % 10) + " or later";
    }
    // The fused screen has a second kernel for wide operands.
    const std::int64_t widest = method == GpuMethod::boxes ? 3 : 1024;
    for (const std::int64_t features : {std::min<std::int64_t>(widest, 35), widest}) {
      if (!path.problem.empty()) break;
      const Job job{
          .rows = 100, .features = features, .k = 100, .candidates = 8, .sums = {features}};
      const GpuPlan plan = plan_gpu_beside({.array_bytes = 1}, job, spec_, too_many_bytes,
                                           too_many_bytes, {.method = path.name})
                               .value();
      HostMemory memory;
      try {
        Session& session = session_.emplace(spec_, [](std::int64_t) {});
        path.problem = try_method(method, session, memory, job, plan, {}, {});
      } catch (...) {
        release();
        throw;
      }
      release();
    }
    return path;
  }

 private:
  struct Failure {
    GpuMethod method;
    std::string problem;
  };

  std::optional<Failure> prepare(Session& session, HostMemory& host_memory, const Job& job,
                                 const GpuPlan& plan, LayoutRoom wanted, LayoutRoom allowed) {
    std::vector<GpuMethod> methods = plan.methods();
    // cuBLAS starts before the workspace is taken, which might leave it no room.
    std::ranges::stable_partition(methods, uses_cublas);
    for (const GpuMethod method : methods) {
      std::string problem = try_method(method, session, host_memory, job, plan, wanted, allowed);
      if (!problem.empty()) return Failure{method, std::move(problem)};
    }
    return std::nullopt;
  }

  /// Gives the session what the plan needs. Returns why this method cannot be used, if it cannot.
  std::string try_method(GpuMethod method, Session& session, HostMemory& host_memory,
                         const Job& job, const GpuPlan& plan, LayoutRoom wanted,
                         LayoutRoom allowed) {
    if (uses_cublas(method) && cublas_failures_ >= tolerated_cublas_failures)
      return "cuBLAS keeps failing, probably for lack of GPU memory";
    try {
      if (uses_cublas(method) && !session.cublas)
        session.cublas.emplace(session.stream, cublas_failures_);
    } catch (const LaunchFailure& failure) {
      return failure.what();
    } catch (const OutOfMemory& error) {
      // A contender is not worth a smaller plan.
      if (uses_cublas(plan.method)) throw;
      return error.what();
    }
    try {
      fit_buffer(session.workspace, plan.workspace_bytes, wanted.device, allowed.device,
                 [&](std::int64_t bytes) {
                   session.workspace.emplace(allocator_, bytes, session.stream);
                 });
      fit_buffer(session.transfer, plan.transfer_bytes, wanted.pinned, allowed.pinned,
                 [&](std::int64_t bytes) { session.transfer.emplace(host_memory, bytes); });
      return run_probe(Probe(as_met_on_gpu(job, plan.residents), plan, method, spec_), session,
                       card_);
    } catch (const LaunchFailure& failure) {
      if (method == GpuMethod::direct) throw;
      return failure.what();
    }
  }

  /// Every other method ends in the direct one's kernels.
  void strike(const Failure& failure) {
    if (failure.method == GpuMethod::direct) {
      throw_device_error(ErrorKind::device_unavailable, failure.problem,
                         {.name = "the direct path"});
    }
    spec_.struck.add(failure.method);
  }

  GpuSpec spec_;
  std::string card_;
  DeviceAllocator allocator_;
  int cublas_failures_ = 0;
  std::optional<Session> session_;
  std::optional<ResidentMemory> residents_;
};

bool starts_with(const std::filesystem::path& file, std::string_view prefix) {
  std::string word;
  std::ifstream(file) >> word;
  return word.starts_with(prefix);
}

/// Whether the kernel lists a display controller of NVIDIA's, which needs no driver.
bool bus_has_nvidia_card() {
  std::error_code error;
  return std::ranges::any_of(std::filesystem::directory_iterator("/sys/bus/pci/devices", error),
                             [](const std::filesystem::directory_entry& device) {
                               return starts_with(device.path() / "vendor", "0x10de") &&
                                      starts_with(device.path() / "class", "0x03");
                             });
}

DeviceInfo describe_gpu(int ordinal) {
  DeviceInfo info{.device = Device::cuda(ordinal)};
  try {
    info.name = properties_of(ordinal).name;
    const MemoryInfo memory = memory_info(ordinal);
    info.free_bytes = memory.free;
    info.total_bytes = memory.total;
    MemoryCounter counter;
    CudaBackend gpu(ordinal, nullptr, counter);
    for (const GpuMethod method : gpu_methods) {
      info.paths.push_back(gpu.describe(method));
      if (method == GpuMethod::direct) info.problem = info.paths.back().problem;
    }
  } catch (const Error& error) {
    info.problem = error.what();
  }
  return info;
}

}  // namespace

void require_gpu(int ordinal) {
  const int count = device_count();
  if (ordinal >= count) {
    throw DeviceUnavailable("there is no GPU " + std::to_string(ordinal) +
                                "; the last one is cuda:" + std::to_string(count - 1),
                            {.device = ordinal});
  }
}

int gpu_holding(const AnyView& view) { return device_holding(view.data, "the rows"); }

std::unique_ptr<GpuBackend> open_gpu(int ordinal, const AnyView* device_rows,
                                     DeviceMemoryResource* resource, MemoryCounter& counter) {
  require_gpu(ordinal);
  if (device_rows != nullptr && device_rows->rows > 0) {
    if (ordinal < 0) ordinal = gpu_holding(*device_rows);
    require_on_device(device_rows->data, ordinal, "the rows");
  }
  return std::make_unique<CudaBackend>(ordinal < 0 ? current_device() : ordinal, resource, counter);
}

bool gpu_is_present() noexcept {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  ignore(status);
  if (status == cudaSuccess) return count > 0;
  if (status == cudaErrorNoDevice) return false;  // None, or all hidden on purpose.
  if (status != cudaErrorInsufficientDriver && status != cudaErrorStubLibrary) return true;
  try {
    return bus_has_nvidia_card();
  } catch (const std::exception&) {
    return false;
  }
}

int gpu_count() noexcept {
  int count = 0;
  ignore(cudaGetDeviceCount(&count));
  return count;
}

std::vector<DeviceInfo> describe_gpus() {
  std::vector<DeviceInfo> gpus;
  try {
    const int count = device_count();
    for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(describe_gpu(ordinal));
  } catch (const Error& error) {
    gpus.push_back({.device = Device::cuda(), .problem = error.what()});
  }
  return gpus;
}

}  // namespace tilemeans::detail
