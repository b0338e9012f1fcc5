#include "src/backend/cuda/resources.hpp"

#include <cuda.h>

#include <cstddef>
#include <exception>
#include <string>

#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/base/errors/cuda_codes.hpp"

namespace tilemeans::detail {
namespace {

/// The library does not link the driver. Null if it has no such function.
template <class Function>
Function* driver_function(const char* name) noexcept {
  void* symbol = nullptr;
#if CUDART_VERSION >= 12050
  ignore(cudaGetDriverEntryPointByVersion(name, &symbol, 12000, cudaEnableDefault));
#else
  ignore(cudaGetDriverEntryPoint(name, &symbol, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(symbol);
}

struct ContextFunctions {
  static const ContextFunctions& get() noexcept {
    static const ContextFunctions functions;
    return functions;
  }
  bool exist() const {
    return retain != nullptr && release != nullptr && push != nullptr && pop != nullptr;
  }

  CUresult (*retain)(CUcontext*, CUdevice) =
      driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  CUresult (*release)(CUdevice) =
      driver_function<decltype(cuDevicePrimaryCtxRelease)>("cuDevicePrimaryCtxRelease");
  CUresult (*push)(CUcontext) = driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
  CUresult (*pop)(CUcontext*) = driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
};

}  // namespace

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

DeviceScope::DeviceScope(int device) {
  if (const cudaError_t status = enter(device); status != cudaSuccess) {
    throw_cuda_error(status, {.name = "cudaInitDevice", .device = device});
  }
}

DeviceScope::~DeviceScope() {
  if (pushed_ < 0) return;
  CUcontext popped = nullptr;
  ContextFunctions::get().pop(&popped);
  ContextFunctions::get().release(pushed_);
}

// Going back with cudaSetDevice would make a context on GPU 0, where every thread starts. So the
// GPU's context is pushed on the driver's stack, whose top the runtime works on.
cudaError_t DeviceScope::enter(int device) noexcept {
  int current = 0;
  cudaError_t status = cudaGetDevice(&current);
  if (status != cudaSuccess || current == device) return status;
  status = cudaInitDevice(device, 0, 0);
  if (status != cudaSuccess) return status;
  const ContextFunctions& driver = ContextFunctions::get();
  if (!driver.exist()) return cudaErrorInsufficientDriver;
  // The driver's codes have the same numbers as the runtime's, and its devices those of the
  // ordinals.
  CUcontext context = nullptr;
  if (const CUresult result = driver.retain(&context, device); result != CUDA_SUCCESS)
    return static_cast<cudaError_t>(result);
  const CUresult result = driver.push(context);
  if (result == CUDA_SUCCESS) {
    pushed_ = device;
  } else {
    driver.release(device);
  }
  return static_cast<cudaError_t>(result);
}

OwnedStream::OwnedStream() {
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
}

OwnedStream::~OwnedStream() {
  const DeviceScope scope(device_, std::nothrow);
  drain();
  ignore(cudaStreamDestroy(stream_));
}

bool OwnedStream::is_idle() const noexcept {
  const DeviceScope scope(device_, std::nothrow);
  const cudaError_t status = cudaStreamQuery(stream_);
  ignore(status);
  return status != cudaErrorNotReady;
}

void OwnedStream::drain() const noexcept {
  if (is_idle()) return;
  const DeviceScope scope(device_, std::nothrow);
  ignore(cudaStreamSynchronize(stream_));
}

void OwnedStream::copy_bytes(void* destination, const void* source, std::int64_t bytes) const {
  check(cudaMemcpyAsync(destination, source, static_cast<std::size_t>(bytes), cudaMemcpyDefault,
                        stream_),
        "cudaMemcpyAsync");
}

void OwnedStream::copy_lines(void* destination, std::int64_t destination_pitch, const void* source,
                             std::int64_t source_pitch, std::int64_t bytes,
                             std::int64_t lines) const {
  const auto is_legal = [&](std::int64_t pitch) { return pitch >= bytes && pitch <= INT32_MAX; };
  if (destination_pitch == bytes && source_pitch == bytes) {
    copy_bytes(destination, source, bytes * lines);
  } else if (is_legal(destination_pitch) && is_legal(source_pitch)) {
    check(cudaMemcpy2DAsync(destination, static_cast<std::size_t>(destination_pitch), source,
                            static_cast<std::size_t>(source_pitch), static_cast<std::size_t>(bytes),
                            static_cast<std::size_t>(lines), cudaMemcpyDefault, stream_),
          "cudaMemcpy2DAsync");
  } else {
    for (std::int64_t line = 0; line < lines; ++line) {
      copy_bytes(static_cast<std::byte*>(destination) + line * destination_pitch,
                 static_cast<const std::byte*>(source) + line * source_pitch, bytes);
    }
  }
}

Event::Event(unsigned flags) {
  check(cudaEventCreateWithFlags(&event_, flags), "cudaEventCreateWithFlags");
}

bool Event::is_reached() const {
  const cudaError_t status = cudaEventQuery(event_);
  if (status != cudaErrorNotReady) check(status, "cudaEventQuery");
  ignore(status);
  return status == cudaSuccess;
}

double Event::seconds_since(const Event& earlier) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, earlier.event_, event_), "cudaEventElapsedTime");
  return milliseconds / 1000.0;
}

Event::~Event() {
  const DeviceScope scope(device_, std::nothrow);
  ignore(cudaEventDestroy(event_));
}

DeviceBuffer::DeviceBuffer(const DeviceAllocator& allocator, std::int64_t bytes,
                           const OwnedStream& stream)
    : allocator_(allocator), bytes_(bytes), stream_(stream) {
  // Not from CUDA's pool, which grows in steps of 32 MiB and would overrun a tight budget.
  if (allocator.resource != nullptr) {
    allocate_from_resource();
  } else if (const cudaError_t status = cudaMalloc(&data_, static_cast<std::size_t>(bytes));
             status != cudaSuccess) {
    require_live_context(stream.get(), "cudaMalloc");
    throw_cuda_error(status, {.name = "cudaMalloc", .requested_bytes = bytes});
  }
  allocator.counter->add(bytes);
  try {
    if (reinterpret_cast<std::uintptr_t>(data_) % device_alignment != 0) {
      throw InvalidArgument("Execution::device_resource returned memory that is not aligned to " +
                            std::to_string(device_alignment) + " bytes");
    }
    if (allocator.resource != nullptr) stream.wait();
  } catch (...) {
    release();
    throw;
  }
}

void DeviceBuffer::allocate_from_resource() {
  constexpr const char* call = "DeviceMemoryResource::allocate";
  try {
    data_ = allocator_.resource->allocate(static_cast<std::size_t>(bytes_), stream_.get());
    if (data_ == nullptr) throw std::bad_alloc();
  } catch (const std::exception& cause) {
    require_live_context(stream_.get(), call);
    // Whatever it says of which memory ran out, this allocator's is the GPU's.
    const ErrorKind kind =
        is_out_of_memory(cause) ? ErrorKind::device_out_of_memory : classify_error(cause.what());
    if (kind != ErrorKind::device_out_of_memory && kind != ErrorKind::device_fault &&
        kind != ErrorKind::device_unavailable) {
      throw;
    }
    throw_device_error(kind, cause.what(), {.name = call, .requested_bytes = bytes_});
  }
}

void DeviceBuffer::release() noexcept {
  const DeviceScope scope(device_, std::nothrow);
  if (allocator_.resource != nullptr) {
    allocator_.resource->deallocate(data_, static_cast<std::size_t>(bytes_), stream_.get());
    stream_.drain();  // Only then does a pool give the memory back, for the next plan to see.
  } else {
    stream_.drain();
    ignore(cudaFree(data_));
  }
  allocator_.counter->remove(bytes_);
}

TransferBuffer::TransferBuffer(HostMemory& memory, std::int64_t bytes)
    : counter_(memory.counter()), bytes_(bytes) {
  const cudaError_t status =
      cudaHostAlloc(&pinned_, static_cast<std::size_t>(bytes), cudaHostAllocDefault);
  if (status == cudaSuccess) {
    counter_.add(bytes);
    return;
  }
  // Its "out of memory" is the code of a full GPU, but says nothing about the GPU.
  pinned_ = nullptr;
  if (classify_cuda_code(status) == ErrorKind::device_fault) check(status, "cudaHostAlloc");
  ignore(status);
  pageable_ = HostArray<std::byte>(memory, bytes);
}

TransferBuffer::~TransferBuffer() {
  if (pinned_ == nullptr) return;
  const DeviceScope scope(device_, std::nothrow);
  ignore(cudaFreeHost(pinned_));
  counter_.remove(bytes_);
}

int device_holding(const void* pointer, const char* what) {
  // The driver is asked first, as the runtime would make a context on the current device.
  const auto ask_driver =
      driver_function<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes");
  unsigned type = 0;  // Both give 0 for memory that CUDA does not know.
  int device = -1;
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* answers[] = {&type, &device};
  if (ask_driver == nullptr ||
      ask_driver(2, wanted, answers, reinterpret_cast<CUdeviceptr>(pointer)) != CUDA_SUCCESS) {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, pointer), "cudaPointerGetAttributes");
    type = attributes.type;
    device = attributes.device;
  }
  if (type == 0) {
    throw InvalidArgument(std::string(what) +
                          " are said to be in GPU memory, but are not; pass them as host memory");
  }
  return device;
}

void require_on_device(const void* pointer, int device, const char* what) {
  if (const int holder = device_holding(pointer, what); holder != device) {
    throw InvalidArgument(std::string(what) + " are on GPU " + std::to_string(holder) +
                          ", but the work is on GPU " + std::to_string(device) +
                          "; use device cuda:" + std::to_string(holder));
  }
}

}  // namespace tilemeans::detail
