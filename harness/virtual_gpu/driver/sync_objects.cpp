#include "driver/sync_objects.h"

#include <algorithm>
#include <cerrno>
#include <limits>
#include <vector>

#include "base/errors.h"
#include "base/posix.h"

namespace vgpu {

void SyncObjects::create(drm::SyncCreate& request) {
  require((request.flags & ~drm::kCreateSignalled) == 0, EINVAL);
  auto timeline = std::make_shared<Timeline::element_type>();
  if (request.flags == drm::kCreateSignalled) *timeline = 0;
  const std::lock_guard lock(mutex_);
  request.handle = ids_.take();
  by_handle_.emplace(request.handle, std::move(timeline));
}

// Whoever waits for the object keeps it, and goes on waiting.
void SyncObjects::destroy(drm::SyncDestroy& request) {
  const std::lock_guard lock(mutex_);
  require(request.pad == 0 && by_handle_.erase(request.handle) == 1, EINVAL);
  ids_.give_back(request.handle);
}

SyncObjects::Timeline SyncObjects::find(std::uint32_t handle) {
  const std::lock_guard lock(mutex_);
  const auto found = by_handle_.find(handle);
  require(found != by_handle_.end(), ENOENT);
  return found->second;
}

// Point zero replaces the timeline. Otherwise dma_fence_chain_init never lets it go back.
void SyncObjects::add_fence(const Timeline& timeline, std::uint64_t point) {
  const std::lock_guard lock(mutex_);
  *timeline = point == 0 ? 0 : std::max(point, timeline->value_or(0));
  fence_added_.notify_all();
}

void SyncObjects::wait(drm::SyncWait& request) {
  // A deadline only asks the GPU to hurry.
  constexpr std::uint32_t kMayBeAbsent = drm::kWaitForSubmit | drm::kWaitAvailable;
  require((request.flags & ~(drm::kWaitAll | kMayBeAbsent | drm::kWaitDeadline)) == 0, EINVAL);
  if (request.count == 0) return;
  require(request.handles != 0, EFAULT);
  std::vector<std::pair<Timeline, std::uint64_t>> wanted;
  wanted.reserve(request.count);
  for (std::uint32_t index = 0; index < request.count; ++index) {
    wanted.emplace_back(find(user_pointer<std::uint32_t>(request.handles)[index]),
                        request.points == 0 ? 0 : user_pointer<std::uint64_t>(request.points)[index]);
  }
  const auto reached = [](const auto& entry) { return *entry.first >= entry.second; };
  const auto all_reached = [&] { return std::all_of(wanted.begin(), wanted.end(), reached); };
  const auto first_reached = [&] { return std::find_if(wanted.begin(), wanted.end(), reached); };
  const auto over = [&] {
    return (request.flags & drm::kWaitAll) != 0 ? all_reached() : first_reached() != wanted.end();
  };

  std::unique_lock lock(mutex_);
  require((request.flags & kMayBeAbsent) != 0 || all_reached(), EINVAL);
  if (request.timeout_ns == std::numeric_limits<std::int64_t>::max()) {
    fence_added_.wait(lock, over);
  } else {
    const std::chrono::nanoseconds end(std::max<std::int64_t>(request.timeout_ns, 0));
    require(fence_added_.wait_until(lock, std::chrono::steady_clock::time_point(end), over), ETIME);
  }
  request.first_signalled = static_cast<std::uint32_t>(first_reached() - wanted.begin());
}

}  // namespace vgpu
