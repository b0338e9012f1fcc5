#include "src/backend/cuda/cublas.hpp"

#include <string>

#include "src/backend/cuda/cublas_library.hpp"

namespace tilemeans::detail {
namespace {

/// cuBLAS loads its kernels and makes its own buffers on the fly, in up to about this much.
constexpr std::int64_t room_for_cublas = std::int64_t{1} << 30;

template <class Function>
Function find(const char* name) {
  void* symbol = cublas_symbol(name);
  if (symbol == nullptr) {
    throw LaunchFailure("cuBLAS cannot be loaded; install it, or add its folder to LD_LIBRARY_PATH",
                        {.name = name});
  }
  return reinterpret_cast<Function>(symbol);
}

std::string name_of(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_ALLOC_FAILED: return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "CUBLAS_STATUS_EXECUTION_FAILED";
    case CUBLAS_STATUS_INTERNAL_ERROR: return "CUBLAS_STATUS_INTERNAL_ERROR";
    default: return "cuBLAS status " + std::to_string(status);
  }
}

bool can_hide_lack_of_memory(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_INITIALIZED || status == CUBLAS_STATUS_EXECUTION_FAILED ||
         status == CUBLAS_STATUS_INTERNAL_ERROR;
}

}  // namespace

Cublas::Cublas(const OwnedStream& stream, int& failures)
    : stream_(stream),
      failures_(failures),
      destroy_(find<decltype(destroy_)>("cublasDestroy_v2")),
      set_workspace_(find<decltype(set_workspace_)>("cublasSetWorkspace_v2")),
      gemm_(find<Gemm>("cublasGemmEx")) {
  const auto set_stream = find<decltype(&cublasSetStream_v2)>("cublasSetStream_v2");
  const auto set_math_mode = find<decltype(&cublasSetMathMode)>("cublasSetMathMode");
  check_status(find<decltype(&cublasCreate_v2)>("cublasCreate_v2")(&handle_), "cublasCreate");
  try {
    check_status(set_stream(handle_, stream.get()), "cublasSetStream");
    // The screen's bound assumes that partial sums stay in float32.
    check_status(set_math_mode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "cublasSetMathMode");
  } catch (...) {
    release();
    throw;
  }
}

void Cublas::release() noexcept {
  const DeviceScope scope(device_, std::nothrow);
  destroy_(handle_);
  cudaGetLastError();
}

void Cublas::use_workspace(void* memory, std::int64_t bytes) {
  check_status(set_workspace_(handle_, memory, static_cast<std::size_t>(bytes)),
               "cublasSetWorkspace");
}

void Cublas::multiply(Operand operand, const std::byte* rows, int row_count,
                      const std::byte* centroids, int centroid_count, int width, void* products) {
  const auto multiply_as = [&](auto one, cudaDataType input, cudaDataType output,
                               cublasComputeType_t sums, int values) {
    const decltype(one) zero = 0;
    // cuBLAS is column-major, so to it this is centroids^T x rows.
    check_status(gemm_(handle_, CUBLAS_OP_T, CUBLAS_OP_N, centroid_count, row_count, values, &one,
                       centroids, input, values, rows, input, values, &zero, products, output,
                       centroid_count, sums, CUBLAS_GEMM_DEFAULT),
                 "cublasGemmEx");
  };
  if (operand == Operand::byte)
    return multiply_as(std::int32_t{1}, CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I, width);
  multiply_as(1.0F, CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F, width / 2);
}

void Cublas::check_status(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  ++failures_;
  require_live_context(stream_.get(), call);
  const std::optional<std::int64_t> free = free_device_bytes();
  const bool out_of_memory =
      status == CUBLAS_STATUS_ALLOC_FAILED ||
      (can_hide_lack_of_memory(status) && free.value_or(0) < room_for_cublas);
  throw_device_error(out_of_memory ? ErrorKind::device_out_of_memory : ErrorKind::launch_failure,
                     name_of(status), {.name = call, .code = status, .free_bytes = free});
}

}  // namespace tilemeans::detail
