// cuBLAS: its argument rules, exact int8 products, and float16 ones that truncate as tensor cores
// do.

#include <cublas_v2.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <numeric>
#include <string_view>
#include <vector>

#include "src/backend/cuda/cublas_library.hpp"
#include "tests/sim/runtime/state.hpp"
#include "tests/sim/runtime/tensor_core.hpp"

using namespace tilemeans::sim;

namespace {

/// A matrix seen as `count` vectors of length `depth`.
struct Operand {
  const void* data;
  std::size_t count, depth, vector_stride, depth_stride;

  float at(std::size_t vector, std::size_t i) const {
    return __half2float(
        static_cast<const __half*>(data)[vector * vector_stride + i * depth_stride]);
  }
};

Operand make_operand(const void* data, int count, int depth, int leading, bool vectors_contiguous) {
  const auto stride = static_cast<std::size_t>(leading);
  return {data, static_cast<std::size_t>(count), static_cast<std::size_t>(depth),
          vectors_contiguous ? stride : 1, vectors_contiguous ? 1 : stride};
}

void check_operand(const Operand& operand, std::size_t element_bytes) {
  if (operand.depth == 0) return;
  if (serial(operand.data) % element_bytes != 0) violation("a misaligned matrix");
  check_reachable(operand.data, ((operand.count - 1) * operand.vector_stride +
                                 (operand.depth - 1) * operand.depth_stride + 1) *
                                    element_bytes);
}

struct Output {
  float* data;
  std::size_t leading;
  float alpha, beta;

  void store(std::size_t row, std::size_t column, float product) const {
    float& value = data[row + column * leading];
    value = beta == 0 ? alpha * product : alpha * product + beta * value;
  }
};

void multiply(const Operand& a, const Operand& b, const Output& c) {
  const std::size_t depth = (a.depth + tensor_depth - 1) / tensor_depth * tensor_depth;
  std::vector<float> all_of_b(b.count * depth);
  for (std::size_t column = 0; column < b.count; ++column) {
    for (std::size_t i = 0; i < b.depth; ++i) {
      all_of_b[column * depth + i] = b.at(column, i);
    }
  }
  std::vector<float> strip(depth * tensor_columns);
  std::vector<float> sums;
  for (std::size_t first = 0; first < a.count; first += tensor_columns) {
    const std::size_t rows = std::min<std::size_t>(tensor_columns, a.count - first);
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t i = 0; i < a.depth; ++i) {
        strip[i * tensor_columns + row] = a.at(first + row, i);
      }
    }
    sums.assign(b.count * tensor_columns, 0);
    tensor_core_product(state().machine.compute_capability, all_of_b.data(), strip.data(), b.count,
                        depth, sums.data());
    for (std::size_t column = 0; column < b.count; ++column) {
      for (std::size_t row = 0; row < rows; ++row) {
        c.store(first + row, column, sums[column * tensor_columns + row]);
      }
    }
  }
}

/// Both operands' vectors are contiguous.
void multiply_bytes(const Operand& a, const Operand& b, int factor, int* c, std::size_t leading) {
  for (std::size_t column = 0; column < b.count; ++column) {
    const auto* right = static_cast<const std::int8_t*>(b.data) + column * b.vector_stride;
    for (std::size_t row = 0; row < a.count; ++row) {
      const auto* left = static_cast<const std::int8_t*>(a.data) + row * a.vector_stride;
      c[row + column * leading] = factor * std::inner_product(left, left + a.depth, right, 0);
    }
  }
}

cublasStatus_t refuse(const char* why, cublasStatus_t status = CUBLAS_STATUS_INVALID_VALUE) {
  reject(why);
  return status;
}

cublasStatus_t with_handle(cublasHandle_t handle,
                           const std::function<cublasStatus_t(cudaStream_t&)>& body) {
  const auto lock = lock_machine();
  const auto found = state().cublas_handles.find(serial(handle));
  if (found == state().cublas_handles.end()) {
    return refuse("no such cuBLAS handle", CUBLAS_STATUS_NOT_INITIALIZED);
  }
  if (found->second.first != current_device()) violation("a cuBLAS handle of another device");
  return body(found->second.second);
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  const cudaError_t status = call(Needs::context, [&] {
    State& all = state();
    if (all.cublas_attempts++ < all.machine.cublas_start_failures) return cudaErrorMemoryAllocation;
    *handle = new_handle<cublasHandle_t>();
    all.cublas_handles[serial(*handle)] = {current_device(), nullptr};
    return cudaSuccess;
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return with_handle(handle, [&](cudaStream_t& /*stream*/) {
    finish_before_free(current_device());
    state().cublas_handles.erase(serial(handle));
    --state().counters.live_objects;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return with_handle(handle, [&](cudaStream_t& its_stream) {
    its_stream = stream;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  return with_handle(handle, [&](cudaStream_t& /*stream*/) {
    if (serial(workspace) % 256 != 0) return refuse("a cuBLAS workspace not aligned to 256 bytes");
    if (bytes != 0) check_reachable(workspace, bytes);
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t /*mode*/) {
  return with_handle(handle, [](cudaStream_t& /*stream*/) { return CUBLAS_STATUS_SUCCESS; });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_operation,
                            cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                            const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c,
                            cudaDataType c_type, int ldc, cublasComputeType_t compute_type,
                            cublasGemmAlgo_t /*algorithm*/) {
  return with_handle(handle, [&](cudaStream_t& stream) {
    if (std::min({m, n, k}) < 0) return refuse("a matrix of negative size");
    if (lda < std::max(1, a_operation == CUBLAS_OP_N ? m : k) ||
        ldb < std::max(1, b_operation == CUBLAS_OP_N ? k : n) || ldc < std::max(1, m)) {
      return refuse("a leading dimension is too small");
    }
    const bool bytes = a_type == CUDA_R_8I;
    if (b_type != a_type || (!bytes && a_type != CUDA_R_16F) ||
        c_type != (bytes ? CUDA_R_32I : CUDA_R_32F) ||
        compute_type != (bytes ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F)) {
      return refuse("only float16 with float32 sums and int8 with int32 sums are simulated",
                    CUBLAS_STATUS_NOT_SUPPORTED);
    }
    // What cuBLAS asks of integer products on tensor cores.
    if (bytes && (a_operation != CUBLAS_OP_T || b_operation != CUBLAS_OP_N ||
                  (serial(a) | serial(b)) % 16 != 0 || (lda | ldb) % 16 != 0 ||
                  (m | k | ldc) % 4 != 0 || *static_cast<const int*>(beta) != 0)) {
      return refuse("an int8 product of this form is not simulated", CUBLAS_STATUS_NOT_SUPPORTED);
    }
    if (m == 0 || n == 0) return CUBLAS_STATUS_SUCCESS;

    const Operand left = make_operand(a, m, k, lda, a_operation == CUBLAS_OP_T);
    const Operand right = make_operand(b, n, k, ldb, b_operation == CUBLAS_OP_N);
    check_operand(left, bytes ? 1 : sizeof(__half));
    check_operand(right, bytes ? 1 : sizeof(__half));
    check_operand(make_operand(c, n, m, ldc, true), sizeof(float));
    if (++state().counters.gemms == state().machine.fail_gemm)
      return CUBLAS_STATUS_EXECUTION_FAILED;

    const int sign = state().machine.wrong_gemm ? -1 : 1;
    const auto leading = static_cast<std::size_t>(ldc);
    std::function<void()> product;
    if (bytes) {
      product = [=, factor = sign * *static_cast<const int*>(alpha)] {
        multiply_bytes(left, right, factor, static_cast<int*>(c), leading);
      };
    } else {
      const Output output{static_cast<float*>(c), leading,
                          static_cast<float>(sign) * *static_cast<const float*>(alpha),
                          *static_cast<const float*>(beta)};
      product = [=] { multiply(left, right, output); };
    }
    const auto work = [=] {
      product();
      count_pairs(bytes ? Precision::byte : Precision::half, std::int64_t{m} * n);
      state().counters.gemm_pairs += std::int64_t{m} * n;
    };
    switch (launch_algorithm(stream, work)) {
      case cudaSuccess: return CUBLAS_STATUS_SUCCESS;
      case cudaErrorMemoryAllocation: return CUBLAS_STATUS_ALLOC_FAILED;
      default: return CUBLAS_STATUS_EXECUTION_FAILED;
    }
  });
}

namespace tilemeans::detail {

void* cublas_symbol(const char* name) {
  if (machine().cublas_missing) return nullptr;
  const std::pair<std::string_view, void*> symbols[] = {
      {"cublasCreate_v2", reinterpret_cast<void*>(cublasCreate_v2)},
      {"cublasDestroy_v2", reinterpret_cast<void*>(cublasDestroy_v2)},
      {"cublasSetStream_v2", reinterpret_cast<void*>(cublasSetStream_v2)},
      {"cublasSetWorkspace_v2", reinterpret_cast<void*>(cublasSetWorkspace_v2)},
      {"cublasSetMathMode", reinterpret_cast<void*>(cublasSetMathMode)},
      {"cublasGemmEx", reinterpret_cast<void*>(cublasGemmEx)}};
  for (const auto& [known, address] : symbols) {
    if (known == name) return address;
  }
  violation("a cuBLAS function that is not simulated");
}

}  // namespace tilemeans::detail
