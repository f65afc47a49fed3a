// One open /dev/dri/renderD*: the DRM ioctls beneath libdrm.
#pragma once

#include <map>
#include <set>

#include "abi/drm.h"
#include "base/id_pool.h"
#include "driver/context.h"
#include "driver/request.h"
#include "driver/sync_objects.h"

namespace vgpu {

class RenderNode {
 public:
  RenderNode(Context& context, unsigned gpu) : context_(context), gpu_(gpu), space_(context.config) {}

  // `lock` is the process's. A wait lets go of it.
  void ioctl(const Request& request, std::unique_lock<std::mutex>& lock);
  unsigned gpu() const { return gpu_; }
  AddressSpace& space() { return space_; }

 private:
  struct GemHandle {
    BufferRef buffer;
    std::set<std::uint64_t> mapped_at;
    // Of the object that stands for another GPU's buffer, which shares only the pages.
    drm::Metadata foreign_metadata{};
  };

  GemHandle& find(std::uint32_t handle, int error_if_missing);
  void version(drm::Version& request);
  void info(drm::Info& request);
  void import_dmabuf(drm::Prime& request);
  void export_dmabuf(drm::Prime& request);
  void close(drm::GemClose& request);
  void mmap_offset(drm::GemMmap& request);
  void metadata(drm::GemMetadata& request);
  void operate(drm::GemOp& request);
  void change_mapping(drm::GemVa& request);
  void map(GemHandle& handle, const drm::GemVa& request);
  void unmap(GemHandle& handle, std::uint64_t address);

  Context& context_;
  unsigned gpu_;
  AddressSpace space_;
  std::map<std::uint32_t, GemHandle> handles_;
  std::map<std::uint64_t, std::uint32_t> handle_by_serial_;
  IdPool ids_{1};
  SyncObjects sync_objects_;
};

}  // namespace vgpu
