// KFD's memory ioctls: the process's handles to buffers, and their mappings on each GPU.
#pragma once

#include <bitset>
#include <map>
#include <optional>

#include "base/id_pool.h"
#include "driver/context.h"

namespace vgpu {

class Allocations {
 public:
  explicit Allocations(Context& context) : context_(context) {}

  void allocate(kfd::Allocate& request);
  void release(kfd::Free& request);
  void map(kfd::MapMemory& request);
  void unmap(kfd::MapMemory& request);
  void available(kfd::AvailableMemory& request);

  void describe_dmabuf(kfd::DmabufInfo& request);
  void import_dmabuf(kfd::ImportDmabuf& request);
  void export_dmabuf(kfd::ExportDmabuf& request);
  void import_handle(kfd::IpcImport& request);
  void export_handle(kfd::IpcExport& request);

  // The driver keeps the page of event mailboxes until the process ends.
  void keep_as_event_page(std::uint64_t handle);

 private:
  // The kernel's kgd_mem.
  struct Allocation {
    std::uint64_t address = 0;  // zero for memory that is mapped through the render node
    std::uint64_t size = 0;
    bool writable = true;
    bool executable = true;
    BufferRef buffer;  // null for the process's own pages
    std::uint64_t user_address = 0;
    IpcHandleRef ipc_handle;
    // The listing counts the VRAM that a process allocated itself, and none that it imported.
    std::int64_t listed_vram = 0;
    std::bitset<Ledger::kMaxGpus> mapped;
  };

  std::uint64_t add(const Gpu& gpu, Allocation allocation);
  std::uint64_t add_import(const Gpu& gpu, std::uint64_t address, BufferRef buffer, IpcHandleRef ipc_handle);
  Allocation& find(std::uint64_t handle, int error_if_missing);
  BufferRef create_buffer(Gpu& gpu, const kfd::Allocate& request, std::uint64_t size);

  Context& context_;
  std::map<std::uint64_t, Allocation> by_handle_;
  std::map<std::uint32_t, IdPool> ids_by_gpu_;
  std::optional<std::uint64_t> event_page_;
};

}  // namespace vgpu
