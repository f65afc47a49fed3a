// The sync objects of one open render node, as drm_syncobj.c has them.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "abi/drm.h"
#include "base/id_pool.h"

namespace vgpu {

class SyncObjects {
 public:
  // The highest point so far, zero for a fence that is on no timeline, or nothing without a fence. Our page
  // tables change at once, so every fence is signalled.
  using Timeline = std::shared_ptr<std::optional<std::uint64_t>>;

  void create(drm::SyncCreate& request);
  void destroy(drm::SyncDestroy& request);
  void wait(drm::SyncWait& request);

  // Refuses an unknown handle with ENOENT.
  Timeline find(std::uint32_t handle);
  void add_fence(const Timeline& timeline, std::uint64_t point);

 private:
  std::mutex mutex_;
  std::condition_variable fence_added_;
  std::map<std::uint32_t, Timeline> by_handle_;
  IdPool ids_{1};
};

}  // namespace vgpu
