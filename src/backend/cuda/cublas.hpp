#pragma once

#include <cublas_v2.h>

#include <cstdint>

#include "kernels/cuda/records.hpp"
#include "src/backend/cuda/resources.hpp"

namespace tilemeans::detail {

/// A cuBLAS handle on one stream, and the one product that the screen needs.
class Cublas : Immovable {
 public:
  /// Throws `LaunchFailure` if the library is missing. Each failure adds one to `failures`.
  Cublas(const OwnedStream& stream, int& failures);
  ~Cublas() { release(); }

  void use_workspace(void* memory, std::int64_t bytes);

  /// products[r * centroid_count + c] = rows[r] . centroids[c], for operands of `width` bytes.
  /// Halves are accumulated in float32, and bytes in int32.
  void multiply(Operand operand, const std::byte* rows, int row_count, const std::byte* centroids,
                int centroid_count, int width, void* products);

 private:
  // Spelled out because the header overloads it in C++.
  using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void*, cudaDataType, int, const void*,
                                  cudaDataType, int, const void*, void*, cudaDataType, int,
                                  cublasComputeType_t, cublasGemmAlgo_t);

  void check_status(cublasStatus_t status, const char* call);
  void release() noexcept;

  int device_ = current_device();
  const OwnedStream& stream_;
  int& failures_;
  decltype(&cublasDestroy_v2) destroy_;
  decltype(&cublasSetWorkspace_v2) set_workspace_;
  Gemm gemm_;
  cublasHandle_t handle_ = nullptr;
};

}  // namespace tilemeans::detail
