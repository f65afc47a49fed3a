#include "memory/cpu_mappings.h"

#include <vector>

#include "base/posix.h"

namespace vgpu {

void CpuMappings::add(std::uint64_t start, std::uint64_t size, BufferRef buffer) {
  remove(start, size);
  const std::lock_guard lock(mutex_);
  by_end_.emplace(start + align_up(size, kPageSize), Range{start, std::move(buffer)});
}

void CpuMappings::remove(std::uint64_t start, std::uint64_t size) {
  const std::uint64_t end = start + align_up(size, kPageSize);
  std::vector<BufferRef> dropped;  // after the lock: freeing a buffer takes time
  const std::lock_guard lock(mutex_);
  for (auto next = by_end_.upper_bound(start); next != by_end_.end() && next->second.start < end;) {
    Range& range = next->second;
    if (range.start < start) by_end_.emplace(start, range);
    if (next->first > end) {
      range.start = end;
      return;
    }
    dropped.push_back(std::move(range.buffer));
    next = by_end_.erase(next);
  }
}

}  // namespace vgpu
