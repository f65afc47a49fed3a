// The buffers of all processes that share the GPUs: their creation, sharing, accounting and death.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "abi/drm.h"
#include "abi/kfd.h"
#include "base/config.h"
#include "memory/buffer.h"
#include "memory/ledger.h"

namespace vgpu {

// A handle of the legacy IPC calls. It can be imported for as long as any process holds one of these.
struct IpcHandle {
  kfd::ShareHandle words{};
  BufferRef buffer;
  std::uint32_t gpu_id = 0;
  std::uint32_t flags = 0;
};
using IpcHandleRef = std::shared_ptr<const IpcHandle>;

std::vector<std::string> list_folder(const std::string& folder);

// Must outlive every reference that it returns.
class BufferStore {
 public:
  explicit BufferStore(const Config& config) : config_(config), ledger_(config.folder) {}

  // Refuses with ENOMEM what does not fit. `wanted.serial` is ignored.
  BufferRef create(Buffer wanted);
  // A buffer that this process holds, or null.
  BufferRef find(std::uint64_t mmap_offset);
  // As mmap(2), on the buffer's file. The mapping is not a hold.
  void* map(const Buffer& buffer, void* address, std::uint64_t size, int protection, int flags,
            std::uint64_t offset);

  // A dma-buf is a descriptor of the buffer's file with a read lock, which lasts through dup and SCM_RIGHTS.
  int export_dmabuf(const Buffer& buffer, bool close_on_exec);
  BufferRef import_dmabuf(int fd);

  IpcHandleRef export_handle(const BufferRef& buffer, std::uint32_t gpu_id, std::uint32_t flags);
  IpcHandleRef import_handle(const kfd::ShareHandle& words);

  // All of a buffer's holders share its metadata, in a file that ends with the buffer.
  drm::Metadata metadata(const Buffer& buffer);
  void change_metadata(const Buffer& buffer, const std::function<void(drm::Metadata&)>& change);

  // The counter in sysfs, which lags on a GPU that frees late.
  std::uint64_t used(unsigned gpu, Domain domain);
  std::uint64_t available_vram(unsigned gpu);

  void with_spare_descriptor(const std::function<void()>& action);
  void register_process();
  std::vector<int> other_processes();
  void abandon_after_fork() { ledger_.close_descriptors(); }

 private:
  std::string path(const Buffer& buffer) const { return config_.folder + "/buffers/" + buffer.name(); }
  std::string path(const kfd::ShareHandle& words) const;
  std::string metadata_path(const Buffer& buffer) const;
  std::uint64_t capacity(Domain domain) const;
  BufferRef hold(const Buffer& buffer);
  IpcHandleRef hold(const IpcHandle& handle, std::uint64_t serial);
  // Removes the dead, and returns those that still count.
  std::vector<Buffer> sweep();
  bool reap(Buffer& buffer);
  void bury(Buffer& buffer, int fd);

  const Config& config_;
  // Recursive because a reference may be dropped while it is held.
  std::recursive_mutex mutex_;
  Ledger ledger_;
  std::unordered_map<std::uint64_t, Buffer> held_;
  std::uint64_t next_sweep_ns_ = 0;
};

}  // namespace vgpu
