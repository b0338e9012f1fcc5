#include <new>
#include <system_error>

#include <tilemeans/error.hpp>

#include "src/base/errors/cuda_codes.hpp"
#include "src/base/system/kernel_text.hpp"

namespace tilemeans {
namespace {

// Not <cctype>, whose answers depend on the locale.
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_lower(c) || is_upper(c) || is_digit(c); }
char to_lower(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }

/// Whether a word begins or ends just before `at`, as it does at each bar of "CUDA|Error|2".
bool is_word_edge(std::string_view text, std::size_t at) {
  if (at == 0 || at == text.size()) return true;
  const char before = text[at - 1];
  const char here = text[at];
  if (!is_word(before) || !is_word(here) || is_digit(before) != is_digit(here)) return true;
  return is_upper(here) && (is_lower(before) || (at + 1 < text.size() && is_lower(text[at + 1])));
}

std::size_t match_at(std::string_view text, std::size_t at, std::string_view phrase) {
  for (const char wanted : phrase) {
    if (wanted == ' ') {
      while (at < text.size() && !is_word(text[at])) ++at;
    } else if (at < text.size() && to_lower(text[at]) == wanted) {
      ++at;
    } else {
      return std::string_view::npos;
    }
  }
  return is_word_edge(text, at) ? at : std::string_view::npos;
}

/// Where the first occurrence of `phrase` in `text` ends, or npos. The phrase is in lower case and
/// matches whole words in any spelling: "out of memory" finds OUT_OF_MEMORY and OutOfMemoryError,
/// but "oom" does not find "room". It allocates nothing, since memory may just have run out.
std::size_t find_phrase(std::string_view text, std::string_view phrase) noexcept {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (to_lower(text[at]) != phrase.front() || !is_word_edge(text, at)) continue;
    if (const std::size_t end = match_at(text, at, phrase); end != std::string_view::npos) {
      return end;
    }
  }
  return std::string_view::npos;
}

/// Whether `text` has any of `phrases`, which are separated by '|'.
bool has_phrase(std::string_view text, std::string_view phrases) noexcept {
  while (!phrases.empty()) {
    if (find_phrase(text, detail::take_until(phrases, '|')) != std::string_view::npos) return true;
  }
  return false;
}

// Each list has the runtime's texts, its and the driver's enumerators, and other libraries' words.

constexpr std::string_view faults =
    "illegal memory access|illegal address|unspecified launch failure|error launch failure|"
    "error launch failed|launch timed out|error launch timeout|device side assert triggered|"
    "cuda error assert|hardware stack error|illegal instruction was encountered|"
    "error illegal instruction|misaligned address|invalid address space|"
    "not supported on global shared address space|invalid program counter|error invalid pc|"
    "uncorrectable ecc|ecc uncorrectable|uncorrectable nvlink|nvlink uncorrectable|"
    "cuda error contained|invalid access of peer gpu memory|tensor memory leak|"
    "tensor memory not completely freed|mps client terminated|mps client has been terminated|"
    "cuda error external device|error has occurred in external entity|cuda error unknown|"
    "gpu is lost|fallen off the bus";

constexpr std::string_view refused_launches =
    "too many resources requested|launch out of resources|invalid configuration argument|"
    "cuda error invalid configuration|out of resource shared memory|out of resource registers|"
    "out of resource tensor memory|out of resource threads|too much shared data|"
    "too much shared memory|too many blocks in cooperative launch|cooperative launch too large";

constexpr std::string_view absent_devices =
    "no cuda capable device|cuda error no device|no cuda gpus are available|no nvidia driver|"
    "driver version is insufficient|insufficient driver|driver on your system is too old|"
    "stub library|busy or unavailable|error devices unavailable|error device unavailable|"
    "invalid device ordinal|no kernel image|no binary for gpu|"
    "invalid device function|unsupported ptx version|compiled with an unsupported toolchain|"
    "ptx jit compilation failed|error invalid ptx|jit compiler library not found|"
    "jit compiler not found|jit compilation was disabled|jit compilation disabled|"
    "system not yet initialized|error system not ready|unsupported display driver|"
    "system driver mismatch|driver library version mismatch|forward compatibility was attempted|"
    "compat not supported on device|cuda error initialization error|cuda error not initialized|"
    "cuda driver initialization failed|cannot re initialize cuda|status arch mismatch|"
    "not compiled with cuda|has no cuda support|driver not loaded|driver shutting down|"
    "couldn t communicate with the nvidia driver|libcuda so 1 cannot open|libcuda so cannot open";

/// These mean a GPU, whatever advice about the host comes with them.
constexpr std::string_view certain_device_shortages =
    "cuda out of memory|out of device memory|out of gpu memory|maximum pool size exceeded|"
    "exceeded memory limit rmm|status not initialized when calling cublas create|"
    "failed to create cublas handle cublas status not initialized";

/// These mean a GPU unless the host is named: they are what CUDA and its libraries say.
constexpr std::string_view device_shortages =
    "out of memory|error memory allocation|status alloc failed|status allocation failed|"
    "resource allocation failed|oom when allocating|cuda oom|gpu oom|get temporary buffer failed";

/// These mean the host unless a GPU is named, or some other failure of it.
constexpr std::string_view host_shortages =
    "bad alloc|bad allocation|cannot allocate|can t allocate|could not allocate|couldn t allocate|"
    "unable to allocate|failed to allocate|error allocating|allocation failed|allocation failure|"
    "not enough memory|insufficient memory|memory exhausted|malloc failed|realloc failed|"
    "calloc failed|alloc failed|malloc async failed|malloc host failed|could not cuda malloc|"
    "failed to cuda malloc|"
    "enomem|oom kill|oom killer|oom killed|not enough host memory|out of host memory|"
    "not enough device memory|not enough gpu memory|insufficient device memory|"
    "insufficient gpu memory";

constexpr std::string_view host_names =
    "malloc host|host alloc|alloc host|host register|host memory|host allocation|pinned|"
    "pin memory|page locked|cpu allocator|allocator cpu|device cpu|cpu memory|system memory|"
    "killed process|kill process|cgroup|java lang|heap|malloc of size|realloc of size|mmap|enomem|"
    "os error 12|errno 12|address sanitizer";

constexpr std::string_view device_names =
    "cuda|gpu|vram|device|rmm|cublas|cudnn|cufft|cusolver|cusparse|curand|nccl|cu mem";

constexpr std::string_view other_failures =
    "invalid argument|invalid value|not supported|not permitted|no space left|dev shm|"
    "invalid device context|context is destroyed|invalid resource handle|cudart unloading";

/// The status in texts such as "CUDA error 700" and "cuda runtime error (2)".
ErrorKind classify_quoted_code(std::string_view message) {
  for (const std::string_view lead : {"cuda error code ", "cuda error ", "cuda runtime error ",
                                      "cuda driver error ", "cuda failure ", "cuda status "}) {
    const std::size_t end = find_phrase(message, lead);
    if (end == std::string_view::npos) continue;
    const std::int64_t code = detail::leading_number(message.substr(end, 4)).value_or(0);
    if (code != 0) return detail::classify_cuda_code(static_cast<int>(code));
  }
  return ErrorKind::unknown;
}

/// Python's MemoryError and NumPy's subclass, as opposed to "uncorrectable memory error".
bool names_python_memory_error(std::string_view message) {
  return message.find("MemoryError") != std::string_view::npos;
}

bool is_shortage(ErrorKind kind) {
  return kind == ErrorKind::host_out_of_memory || kind == ErrorKind::device_out_of_memory;
}

bool itself_means_out_of_memory(const std::exception& error) {
  if (const auto* ours = dynamic_cast<const Error*>(&error);
      ours != nullptr && ours->kind() != ErrorKind::unknown) {
    return is_shortage(ours->kind());
  }
  if (const auto* system = dynamic_cast<const std::system_error*>(&error);
      system != nullptr && system->code() == std::errc::not_enough_memory) {
    return true;
  }
  const ErrorKind kind = classify_error(error.what());
  if (kind != ErrorKind::unknown) return is_shortage(kind);
  // Thrust throws a bad_alloc for any failed cudaMalloc, and an overflowed size is one too.
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr &&
         dynamic_cast<const std::bad_array_new_length*>(&error) == nullptr &&
         !has_phrase(error.what(), other_failures) && !has_phrase(error.what(), "cuda error");
}

}  // namespace

ErrorKind classify_error(std::string_view message) noexcept {
  // The look-alikes come first: allocators report them under the name of a failed allocation.
  const ErrorKind quoted = classify_quoted_code(message);
  if (has_phrase(message, faults)) return ErrorKind::device_fault;
  if (has_phrase(message, refused_launches)) return ErrorKind::launch_failure;
  if (has_phrase(message, absent_devices) || message == "initialization error" ||
      (has_phrase(message, "cuda error invalid device") &&
       !has_phrase(message, "device pointer|device context|device symbol"))) {
    return ErrorKind::device_unavailable;
  }

  // PyTorch's allocator asks NVML while it words its message, and under MIG is refused.
  if (has_phrase(message, certain_device_shortages) ||
      (has_phrase(message, "nvml success") && has_phrase(message, "cuda caching allocator"))) {
    return ErrorKind::device_out_of_memory;
  }
  const bool names_host = has_phrase(message, host_names);
  if (has_phrase(message, device_shortages) || quoted == ErrorKind::device_out_of_memory) {
    return names_host ? ErrorKind::host_out_of_memory : ErrorKind::device_out_of_memory;
  }
  if (quoted != ErrorKind::unknown || has_phrase(message, other_failures)) return quoted;
  if (has_phrase(message, host_shortages) || names_python_memory_error(message)) {
    if (names_host || !has_phrase(message, device_names)) return ErrorKind::host_out_of_memory;
    // An enumerator beside bad_alloc is the real cause, and those that mean memory matched above.
    const bool other_status = message.find("cudaError") != std::string_view::npos ||
                              message.find("CUDA_ERROR_") != std::string_view::npos;
    return other_status ? ErrorKind::unknown : ErrorKind::device_out_of_memory;
  }
  return ErrorKind::unknown;
}

bool is_out_of_memory(const std::exception& error) noexcept {
  if (itself_means_out_of_memory(error)) return true;
  const auto* wrapper = dynamic_cast<const std::nested_exception*>(&error);
  // A wrapper made outside a catch block holds nothing, and rethrowing that would terminate.
  std::exception_ptr inner = wrapper != nullptr ? wrapper->nested_ptr() : nullptr;
  while (inner) {
    try {
      std::rethrow_exception(inner);
    } catch (const std::exception& nested) {
      return is_out_of_memory(nested);
    } catch (const std::nested_exception& foreign) {
      inner = foreign.nested_ptr();
    } catch (...) {
      return false;
    }
  }
  return false;
}

}  // namespace tilemeans
