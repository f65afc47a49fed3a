#include "driver/allocations.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/fields.h"

namespace vgpu {
namespace {

// A handle is a GPU's ID above a number.
constexpr int kGpuShift = 32;

std::uint32_t gpu_id_of(std::uint64_t handle) { return static_cast<std::uint32_t>(handle >> kGpuShift); }

std::uint64_t make_handle(std::uint32_t gpu_id, std::uint64_t number) {
  return std::uint64_t{gpu_id} << kGpuShift | static_cast<std::uint32_t>(number);
}

std::span<const std::uint32_t> gpu_ids(const kfd::MapMemory& request) {
  require(request.count != 0 && request.done <= request.count, EINVAL);
  require(request.gpu_ids != 0, EFAULT);
  return {user_pointer<const std::uint32_t>(request.gpu_ids), request.count};
}

// The driver pins at most 15/16 of the RAM, whatever the host's overcommit setting.
std::uint64_t system_memory_limit() {
  return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * kPageSize / 16 * 15;
}

// amdgpu_gem_prime_export refuses the process's own pages.
const BufferRef& exportable(const BufferRef& buffer) {
  require(buffer != nullptr, EPERM);
  return buffer;
}

}  // namespace

std::uint64_t Allocations::add(const Gpu& gpu, Allocation allocation) {
  const std::uint64_t handle = make_handle(gpu.id, ids_by_gpu_.try_emplace(gpu.id, 0).first->second.take());
  by_handle_.emplace(handle, std::move(allocation));
  return handle;
}

std::uint64_t Allocations::add_import(const Gpu& gpu, std::uint64_t address, BufferRef buffer,
                                      IpcHandleRef ipc_handle) {
  Allocation allocation;
  allocation.address = address;
  allocation.size = buffer->size;
  allocation.buffer = std::move(buffer);
  allocation.ipc_handle = std::move(ipc_handle);
  return add(gpu, std::move(allocation));
}

Allocations::Allocation& Allocations::find(std::uint64_t handle, int error_if_missing) {
  context_.gpu(gpu_id_of(handle));
  const auto found = by_handle_.find(handle);
  require(found != by_handle_.end(), error_if_missing);
  return found->second;
}

BufferRef Allocations::create_buffer(Gpu& gpu, const kfd::Allocate& request, std::uint64_t size) {
  if ((request.flags & (kfd::kVram | kfd::kGtt)) != 0) {
    const bool vram = (request.flags & kfd::kVram) != 0;
    return context_.store.create({.size = size,
                                  .gpu = gpu.index,
                                  .domain = vram ? Domain::kVram : Domain::kGtt,
                                  .cpu_visible = vram && (request.flags & kfd::kPublic) != 0});
  }
  require((request.flags & (kfd::kDoorbell | kfd::kMmio)) != 0, EINVAL);
  const BufferRef& page =
      (request.flags & kfd::kDoorbell) != 0 ? context_.doorbells(gpu) : context_.mmio(gpu);
  require(request.size == page->size, EINVAL);
  return page;
}

void Allocations::allocate(kfd::Allocate& request) {
  require(request.size != 0, EINVAL);
  require(request.size < PageTable::kAddressLimit, ENOMEM);
  constexpr std::uint32_t kKinds = kfd::kVram | kfd::kGtt | kfd::kUserptr | kfd::kDoorbell | kfd::kMmio;
  // There are no caches and no physical addresses, and the driver itself never reads NO_SUBSTITUTE.
  constexpr std::uint32_t kWithoutEffect = kfd::kCaching | kfd::kContiguous | kfd::kNoSubstitute;
  allow_only(request.flags, kKinds | kWithoutEffect | kfd::kPublic | kfd::kExecutable | kfd::kWritable,
             "the flags of AMDKFD_IOC_ALLOC_MEMORY_OF_GPU");
  if (std::popcount(request.flags & kKinds) > 1) unimplemented("an allocation of several kinds at once");
  Gpu& gpu = context_.bound_gpu(request.gpu_id);
  Allocation allocation;
  allocation.address = request.address;
  allocation.size = align_up(request.size, kPageSize);
  allocation.writable = (request.flags & kfd::kWritable) != 0;
  allocation.executable = (request.flags & kfd::kExecutable) != 0;
  if ((request.flags & kfd::kUserptr) != 0) {
    allocation.user_address = request.mmap_offset;
    require(allocation.user_address != 0 && allocation.user_address % kPageSize == 0, EINVAL);
    require(allocation.size <= system_memory_limit(), ENOMEM);
    // Fails if any of the pages is unmapped, without touching them.
    require(msync(user_pointer<void>(allocation.user_address), allocation.size, MS_ASYNC) == 0, EFAULT);
  } else {
    allocation.buffer = create_buffer(gpu, request, allocation.size);
    const bool mmio = (request.flags & kfd::kMmio) != 0;
    request.mmap_offset = mmio ? kfd::mmap_offset(kfd::kMmapMmio, gpu.id) : allocation.buffer->mmap_offset();
    if (allocation.buffer->domain == Domain::kVram) {
      allocation.listed_vram = static_cast<std::int64_t>(allocation.size);
      context_.listing.count_vram(gpu.index, allocation.listed_vram);
    }
  }
  request.handle = add(gpu, std::move(allocation));
}

void Allocations::release(kfd::Free& request) {
  require(request.handle != event_page_, EPERM);
  const Allocation& allocation = find(request.handle, EINVAL);
  require(allocation.mapped.none(), EBUSY);
  if (allocation.listed_vram != 0)
    context_.listing.count_vram(allocation.buffer->gpu, -allocation.listed_vram);
  by_handle_.erase(request.handle);
  ids_by_gpu_.at(gpu_id_of(request.handle)).give_back(static_cast<std::uint32_t>(request.handle));
}

void Allocations::map(kfd::MapMemory& request) {
  const auto ids = gpu_ids(request);
  Allocation& allocation = find(request.handle, ENOMEM);
  for (; request.done < request.count; ++request.done) {
    const Gpu& gpu = context_.bound_gpu(ids[request.done]);
    require(allocation.address != 0, EINVAL);
    if (allocation.mapped[gpu.index]) continue;
    auto view = allocation.buffer
                    ? std::make_shared<View>(context_.store, allocation.buffer, 0, allocation.size)
                    : std::make_shared<View>(allocation.user_address, allocation.size);
    gpu.space->map({allocation.address, std::move(view), allocation.writable, allocation.executable});
    allocation.mapped[gpu.index] = true;
  }
}

void Allocations::unmap(kfd::MapMemory& request) {
  const auto ids = gpu_ids(request);
  Allocation& allocation = find(request.handle, ENOMEM);
  for (; request.done < request.count; ++request.done) {
    const Gpu& gpu = context_.gpu(ids[request.done]);
    require(allocation.mapped[gpu.index], EINVAL);
    gpu.space->table.unmap(allocation.address);
    allocation.mapped[gpu.index] = false;
  }
}

void Allocations::available(kfd::AvailableMemory& request) {
  request.available = context_.store.available_vram(context_.gpu(request.gpu_id).index);
}

void Allocations::describe_dmabuf(kfd::DmabufInfo& request) {
  const BufferRef buffer = context_.store.import_dmabuf(request.fd);
  request.size = buffer->size;
  const drm::Metadata metadata = context_.store.metadata(*buffer);
  const std::uint32_t room = std::exchange(request.metadata_size, metadata.size);
  if (request.metadata != 0) {
    require(room >= metadata.size, EINVAL);
    std::copy_n(metadata.bytes.begin(), metadata.size, user_pointer<std::uint8_t>(request.metadata));
  }
  request.gpu_id = context_.gpus.at(buffer->gpu).id;
  request.flags =
      (buffer->domain == Domain::kVram ? kfd::kVram : kfd::kGtt) | (buffer->cpu_visible ? kfd::kPublic : 0);
}

void Allocations::import_dmabuf(kfd::ImportDmabuf& request) {
  const Gpu& gpu = context_.bound_gpu(request.gpu_id);
  request.handle = add_import(gpu, request.address, context_.store.import_dmabuf(request.fd), nullptr);
}

// dma_buf_fd reads no other flag.
void Allocations::export_dmabuf(kfd::ExportDmabuf& request) {
  const BufferRef& buffer = exportable(find(request.handle, EINVAL).buffer);
  request.fd = context_.store.export_dmabuf(*buffer, (request.flags & O_CLOEXEC) != 0);
}

void Allocations::import_handle(kfd::IpcImport& request) {
  require(context_.config.legacy_ipc, EINVAL);
  const Gpu& gpu = context_.bound_gpu(request.gpu_id);
  const IpcHandleRef handle = context_.store.import_handle(request.share_handle);
  request.handle = add_import(gpu, request.address, handle->buffer, handle);
  request.mmap_offset = handle->buffer->mmap_offset();
  request.flags = handle->flags;
}

void Allocations::export_handle(kfd::IpcExport& request) {
  require(context_.config.legacy_ipc, EINVAL);
  // kfd_ipc_export_as_handle takes the GPU from the request and only the number from the handle, so a null
  // handle names the process's first allocation.
  Allocation& allocation = find(make_handle(request.gpu_id, request.handle), EINVAL);
  if (!allocation.ipc_handle) {
    allocation.ipc_handle =
        context_.store.export_handle(exportable(allocation.buffer), request.gpu_id, request.flags);
  }
  request.share_handle = allocation.ipc_handle->words;
}

void Allocations::keep_as_event_page(std::uint64_t handle) {
  require(!event_page_ && find(handle, EINVAL).buffer != nullptr, EINVAL);
  context_.events.use_mailboxes(context_.store, find(handle, EINVAL).buffer);
  event_page_ = handle;
}

}  // namespace vgpu
