#include "src/backend/cuda/gpu.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <utility>

#include "src/backend/cuda/batch_labeller.hpp"
#include "src/backend/cuda/cuda_backend.hpp"
#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/backend/cuda/probe.hpp"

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

int attribute(cudaDeviceAttr which, int ordinal) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, ordinal), "cudaDeviceGetAttribute");
  return value;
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

void require_room(ErrorKind kind, const std::string& memory, std::int64_t bytes,
                  std::int64_t budget) {
  if (bytes <= budget) return;
  throw OutOfMemory(kind,
                    "out of " + memory + " memory: a predictor on the GPU needs at least " +
                        std::to_string(bytes) + " bytes of it, and may use " +
                        std::to_string(budget),
                    bytes);
}

/// A session whose method passed its probe, or else the reason why there is none.
struct Probed {
  std::unique_ptr<Session> session;
  std::string problem;
};

class CudaGpu final : public Gpu {
 public:
  CudaGpu(int ordinal, DeviceMemoryResource* resource, MemoryCounter& counter)
      : spec_{.ordinal = ordinal,
              .compute_capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor, ordinal) +
                                    attribute(cudaDevAttrComputeCapabilityMinor, ordinal),
              .multiprocessors = attribute(cudaDevAttrMultiProcessorCount, ordinal),
              .l2_bytes = attribute(cudaDevAttrL2CacheSize, ordinal)},
        allocator_{.resource = resource,
                   .stream_ordered = attribute(cudaDevAttrMemoryPoolsSupported, ordinal) != 0,
                   .counter = &counter} {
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

  std::unique_ptr<Backend> start(const BackendContext& context, const Job& job,
                                 const GpuPlan& plan) override {
    const DeviceScope scope(spec_.ordinal);
    Probed probed = open_session(plan.method, job.features, plan.summary.peak_device_bytes);
    if (probed.session) return make_cuda_backend(context, job, plan, std::move(probed.session));
    strike(plan.method, probed.problem);
    context.warn("the " + plan.summary.method + " path is not used on GPU " +
                 std::to_string(spec_.ordinal) + ", which is slower for it: " + probed.problem);
    return nullptr;
  }

  std::unique_ptr<GpuBatchLabeller> start_labeller(Centroids centroids, Scaling scaling,
                                                   HostMemory& host_memory,
                                                   std::int64_t device_budget,
                                                   std::int64_t host_budget) override {
    const DeviceScope scope(spec_.ordinal);
    while (true) {
      const PlannedJob planned =
          plan_gpu_batches(centroids.count, centroids.features, spec_, device_budget, host_budget);
      const Plan& plan = planned.plan.summary;
      const std::int64_t bytes = plan.peak_device_bytes;
      require_room(ErrorKind::device_out_of_memory, "GPU", bytes, device_budget);
      require_room(ErrorKind::host_out_of_memory, "host", plan.peak_host_bytes, host_budget);
      Probed probed = open_session(planned.plan.method, centroids.features, bytes);
      if (probed.session) {
        return make_batch_labeller(planned, std::move(probed.session), centroids, scaling,
                                   host_memory);
      }
      strike(planned.plan.method, probed.problem);
    }
  }

  KernelPath describe(GpuMethod method) {
    KernelPath path{.name = std::string(to_string(method))};
    const DeviceScope scope(spec_.ordinal);
    if (!spec_.offers(method)) path.problem = "it needs compute capability 8.0 or later";
    for (const std::int64_t features : {1, most_resident_features + 1}) {
      if (!path.problem.empty()) break;
      passed_ = {};
      const PlannedJob planned = plan_gpu_probe(method, features);
      path.problem =
          open_session(method, features, bytes_of<GpuWorkspace>(planned.job, planned.plan)).problem;
    }
    return path;
  }

 private:
  Probed open_session(GpuMethod method, std::int64_t features, std::int64_t bytes) {
    if (method == GpuMethod::cublas && cublas_failures_ >= tolerated_cublas_failures) {
      return {nullptr, "cuBLAS keeps failing, probably for lack of GPU memory"};
    }
    try {
      auto session = std::make_unique<Session>(spec_, allocator_, method, bytes, cublas_failures_);
      bool& passed = passed_[static_cast<std::size_t>(method)];
      std::string problem = passed ? "" : probe(method, features, *session);
      passed = problem.empty();
      return {passed ? std::move(session) : nullptr, std::move(problem)};
    } catch (const LaunchFailure& failure) {
      if (method == GpuMethod::direct) throw;
      return {nullptr, failure.what()};
    }
  }

  /// Every other method ends in the direct one's kernels.
  void strike(GpuMethod method, const std::string& problem) {
    if (method == GpuMethod::direct) {
      throw_device_error(ErrorKind::device_unavailable, problem, {.name = "the direct path"});
    }
    spec_.strike(method);
  }

  GpuSpec spec_;
  DeviceAllocator allocator_;
  int cublas_failures_ = 0;
  std::array<bool, gpu_methods.size()> passed_{};  ///< A call's jobs all have the same features.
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
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, ordinal), "cudaGetDeviceProperties");
    info.name = properties.name;
    const MemoryInfo memory = memory_info(ordinal);
    info.free_bytes = memory.free;
    info.total_bytes = memory.total;
    MemoryCounter counter;
    CudaGpu gpu(ordinal, nullptr, counter);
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

std::unique_ptr<Gpu> open_gpu(int ordinal, const AnyView* device_rows,
                              DeviceMemoryResource* resource, MemoryCounter& counter) {
  const int count = device_count();
  if (ordinal >= count) {
    throw DeviceUnavailable("there is no GPU " + std::to_string(ordinal) +
                                "; the last one is cuda:" + std::to_string(count - 1),
                            {.device = ordinal});
  }
  if (device_rows != nullptr && device_rows->rows > 0) {
    if (ordinal < 0) ordinal = device_holding(device_rows->data, "the rows");
    require_on_device(device_rows->data, ordinal, "the rows");
  }
  return std::make_unique<CudaGpu>(ordinal < 0 ? current_device() : ordinal, resource, counter);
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
