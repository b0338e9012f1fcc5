#include "src/io/store.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "src/io/bytes.hpp"

namespace tilemeans::io::detail {

using tilemeans::detail::SpillFile;

Store::~Store() { unmap(); }

void Store::unmap() {
  if (memory_ != nullptr) munmap(memory_, capacity_);
  memory_ = nullptr;
  capacity_ = 0;
}

bool Store::resize(std::int64_t bytes) {
  if (on_disk_) {
    if (!file_ && bytes > 0) file_ = std::make_unique<SpillFile>(directory_);
  } else if (bytes > capacity_ || (bytes > 0 && bytes < size_)) {
    // Pages that are never touched cost nothing, but rlimits count them: grow by a quarter only.
    const std::int64_t wanted = bytes < size_ ? bytes : std::max(bytes, capacity_ + capacity_ / 4);
    const std::int64_t step = wanted < 16 * mib ? 64 * kib : 2 * mib;
    const std::int64_t capacity = (wanted + step - 1) / step * step;
    void* memory = memory_ == nullptr ? mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                      : mremap(memory_, capacity_, capacity, MREMAP_MAYMOVE);
    if (memory == MAP_FAILED) return false;
    if (step == 2 * mib) madvise(memory, capacity, MADV_HUGEPAGE);
    memory_ = static_cast<char*>(memory);
    capacity_ = capacity;
  }
  size_ = bytes;
  return true;
}

void Store::move_to_disk(const std::filesystem::path& directory, const std::stop_token& stop) {
  if (on_disk_) return;
  directory_ = directory;
  if (size_ > 0) file_ = std::make_unique<SpillFile>(directory);
  constexpr std::int64_t step = 16 * mib;
  for (std::int64_t at = 0; at < size_; at += step) {
    check_stop(stop);
    file_->write(at, std::min(step, size_ - at), memory_ + at);
  }
  on_disk_ = true;
  unmap();
}

void Store::write(std::int64_t offset, std::int64_t bytes, const void* data) {
  if (bytes == 0) return;
  if (on_disk_) {
    file_->write(offset, bytes, data);
  } else {
    std::memcpy(memory_ + offset, data, bytes);
  }
}

void Store::read(std::int64_t offset, std::int64_t bytes, void* out) const {
  if (bytes == 0) return;
  if (on_disk_) {
    file_->read(offset, bytes, out);
  } else {
    std::memcpy(out, memory_ + offset, bytes);
  }
}

std::string_view StoreWindow::view(std::int64_t offset, std::int64_t bytes) {
  if (!store_.on_disk()) return {store_.data() + offset, static_cast<std::size_t>(bytes)};
  if (offset < start_ || offset + bytes > start_ + std::ssize(window_)) {
    window_.resize(std::max(bytes, std::min(16 * kib, store_.size() - offset)));
    store_.read(offset, std::ssize(window_), window_.data());
    start_ = offset;
  }
  return std::string_view(window_).substr(offset - start_, bytes);
}

}  // namespace tilemeans::io::detail
