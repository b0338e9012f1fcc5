// Runs the steps of kernels/common/steps, with a kernel for each.

#include "kernels/cuda/steps.cuh"

#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

struct HalfWarp {
  class Sum {
   public:
    __device__ void add(std::int64_t /*index*/, double term) { own_ += term; }
    __device__ double total() const { return add_canonical_lanes(own_); }

   private:
    double own_ = 0;
  };

  template <class Visit>
  __device__ static void each(std::int64_t count, Visit visit) {
#pragma unroll 1
    for (std::int64_t index = half_warp_lane(); index < count; index += canonical_lanes)
      visit(index);
  }

  template <class Visit>
  __device__ static void each_mean(const ClusterSums& sums, std::int64_t cluster, DataType type,
                                   Wanted wanted, Visit visit) {
    const Divider divider(sums.layout.values, sums.weight(cluster), type, wanted);
    each(sums.layout.features, [&](std::int64_t feature) {
      const Quotient mean = divider(sums.sum(cluster, feature));
      visit(feature, mean.rounded, mean.close);
    });
  }

  __device__ static double distance(const double* a, const double* b, std::int64_t features) {
    return half_warp_distance(a, b, features);
  }
  __device__ static double maximum(double value) {
    for (int apart = canonical_lanes / 2; apart > 0; apart /= 2)
      value = greater(value, __shfl_xor_sync(half_warp_mask(), value, apart));
    return value;
  }
  __device__ static void meet() { __syncwarp(half_warp_mask()); }
  __device__ static bool leads() { return half_warp_lane() == 0; }
  __device__ static void add(Limb* counter, Limb amount) { atomicAdd(counter, amount); }
};

constexpr int step_threads = 128;

template <class Kind, int Lanes>
__global__ void __launch_bounds__(step_threads, 1)
    step_kernel(const Kind step, std::int64_t items) {
  if (const std::int64_t item = grid_thread() / Lanes; item < items)
    step.template run<HalfWarp>(item);
}

template <class Kind>
cudaError_t launch_items(const Kind& step, std::int64_t items, cudaStream_t stream) {
  constexpr int lanes = WideStep<Kind> ? canonical_lanes : 1;
  return launch(step_kernel<Kind, lanes>,
                blocks_for(greater<std::int64_t>(items, 1), step_threads / lanes), step_threads,
                stream, step, items);
}

template <class... Kinds>
cudaError_t launch_each_empty(std::variant<Kinds...>* /*kinds*/, cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  ((status = status == cudaSuccess ? launch_items(Kinds{}, 0, stream) : status), ...);
  return status;
}

}  // namespace

cudaError_t launch_step(const Step& step, cudaStream_t stream) {
  return std::visit([&](const auto& kind) { return launch_items(kind, kind.items(), stream); },
                    step);
}

cudaError_t launch_every_step_empty(cudaStream_t stream) {
  return launch_each_empty(static_cast<Step*>(nullptr), stream);
}

}  // namespace tilemeans::detail
