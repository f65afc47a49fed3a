#include "memory/page_table.h"

#include <sys/mman.h>

#include "base/errors.h"

namespace vgpu {

View::View(BufferStore& store, BufferRef buffer, std::uint64_t offset, std::uint64_t size)
    : buffer_(std::move(buffer)),
      host_(static_cast<std::byte*>(
          store.map(*buffer_, nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, offset))),
      size_(size),
      is_file_(true) {
  madvise(host_, size_, MADV_DONTFORK);
  madvise(host_, size_, MADV_DONTDUMP);
}

View::View(std::uint64_t user_address, std::uint64_t size)
    : host_(user_pointer<std::byte>(user_address)), size_(size), is_file_(false) {}

View::~View() {
  if (is_file_) munmap(host_, size_);
}

void View::revoke() {
  if (is_file_ && mprotect(host_, size_, PROT_NONE) != 0) host_failed("revoke a mapping");
  buffer_.reset();
}

bool PageTable::map(Mapping mapping) {
  const std::uint64_t end = mapping.address + mapping.view->size();
  const std::lock_guard lock(mutex_);
  const auto next = by_end_.upper_bound(mapping.address);
  if (next != by_end_.end() && next->second.address < end) return false;
  by_end_.emplace(end, std::move(mapping));
  return true;
}

void PageTable::unmap(std::uint64_t address) {
  std::unique_lock lock(mutex_);
  const auto found = by_end_.upper_bound(address);
  if (found == by_end_.end() || found->second.address != address) throw Fault("a mapping was lost");
  const std::shared_ptr<View> view = std::move(found->second.view);
  by_end_.erase(found);
  lock.unlock();
  view->revoke();
}

Mapping PageTable::find(std::uint64_t address) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_end_.upper_bound(address);
  return found != by_end_.end() && found->second.address <= address ? found->second : Mapping{};
}

}  // namespace vgpu
