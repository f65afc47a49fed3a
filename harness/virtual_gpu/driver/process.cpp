#include "driver/process.h"

#include <sys/mman.h>

#include <bit>

#include "base/fields.h"

namespace vgpu {
namespace {

// As set_queue_properties_from_user and kfd_ioctl_update_queue.
template <typename Properties>
void check_queue(Properties& request) {
  require((request.percentage & 0xFF) <= kfd::kFullPercentage && request.priority <= kfd::kHighestPriority,
          EINVAL);
  require(request.ring_size == 0 || std::has_single_bit(request.ring_size), EINVAL);
  request.ring_size = std::max(request.ring_size, kfd::kSmallestRing);
  // The second byte would choose a die.
  allow_only(request.percentage, 0xFF, "a queue's percentage");
}

}  // namespace

Process::Process(Config config, IdentifyRenderFile identify)
    : context_(std::move(config)), identify_(std::move(identify)) {}

RenderNode& Process::render_node(const RenderFile& file) {
  return render_nodes_.try_emplace(file.id, context_, file.gpu).first->second;
}

void Process::render_ioctl(const RenderFile& file, const Request& request) {
  std::unique_lock lock(mutex_);
  render_node(file).ioctl(request, lock);
}

void* Process::kfd_mmap(const MmapCall& call) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t type = call.offset >> kfd::kMmapTypeShift;
  if (type != kfd::kMmapDoorbell && type != kfd::kMmapMmio)
    unimplemented(format("KFD mmap type %" PRIu64, type));
  Gpu& gpu = context_.gpu(call.offset >> kfd::kMmapGpuShift & 0xFFFF);
  void* mapped = map(type == kfd::kMmapDoorbell ? context_.doorbells(gpu) : context_.mmio(gpu), call);
  madvise(mapped, call.size, MADV_DONTFORK);
  return mapped;
}

void* Process::render_mmap(const MmapCall& call) { return map(context_.store.find(call.offset), call); }

void* Process::map(const BufferRef& buffer, const MmapCall& call) {
  require(buffer != nullptr && call.size <= buffer->size, EINVAL);
  if ((call.flags & MAP_SHARED) == 0 && call.protection != PROT_NONE)
    unimplemented("a private mapping of a buffer");
  // Buffers hold no CPU code, and their folder may be on a noexec mount.
  void* mapped =
      context_.store.map(*buffer, call.address, call.size, call.protection & ~PROT_EXEC, call.flags, 0);
  madvise(mapped, call.size, MADV_DONTDUMP);
  cpu_mappings_.add(address_of(mapped), call.size, buffer);
  return mapped;
}

// The values of kfd_init_apertures_v9.
void Process::apertures(kfd::GetApertures& request) {
  const auto gpu_count = static_cast<std::uint32_t>(context_.config.cards.size());
  const bool only_counting = request.count == 0;
  request.count = only_counting ? gpu_count : std::min(request.count, gpu_count);
  if (only_counting) return;
  require(request.array != 0, EFAULT);
  constexpr std::uint64_t kLds = 1ULL << 48;
  constexpr std::uint64_t kScratch = 2ULL << 48;
  for (std::uint32_t index = 0; index < request.count; ++index) {
    user_pointer<kfd::Apertures>(request.array)[index] = {kLds,
                                                          kLds | 0xFFFFFFFF,
                                                          kScratch,
                                                          kScratch | 0xFFFFFFFF,
                                                          4 * kPageSize,
                                                          PageTable::kAddressLimit - 1,
                                                          context_.gpus.at(index).id,
                                                          0};
  }
}

void Process::acquire_vm(kfd::AcquireVm& request) {
  RenderNode& node = render_node(identify_(static_cast<int>(request.drm_fd)));
  Gpu& gpu = context_.gpu(request.gpu_id);
  require(node.gpu() == gpu.index, EINVAL);
  if (gpu.space == nullptr) gpu.space = &node.space();
  require(gpu.space == &node.space(), EBUSY);
}

void Process::create_event(kfd::CreateEvent& request) {
  if (request.page_offset != 0) allocations_.keep_as_event_page(request.page_offset);
  context_.events.create(request);
}

// The end-of-pipe buffer and the save area's sizes are for firmware that overlaps or suspends kernels.
void Process::create_queue(kfd::CreateQueue& request) {
  check_queue(request);
  allow_only(request.pad, 0, "the last word of AMDKFD_IOC_CREATE_QUEUE");
  Gpu& gpu = context_.bound_gpu(request.gpu_id);
  const Model& model = context_.config.model;
  const std::uint32_t engines = model.sdma_engines + model.xgmi_sdma_engines;
  require(request.type != kfd::kSdmaQueueOnEngine || request.sdma_engine < engines, EINVAL);
  require(request.type != kfd::kXgmiSdmaQueue || model.xgmi_sdma_engines != 0, ENOMEM);
  request.queue_id = queue_ids_.peek();
  const std::uint64_t doorbell = std::uint64_t{request.queue_id} * sizeof(std::uint64_t);
  require(doorbell < kfd::kDoorbellBytes, ENOMEM);
  request.doorbell_offset = kfd::mmap_offset(kfd::kMmapDoorbell, gpu.id) | doorbell;
  queues_.try_emplace(request.queue_id, context_, scheduler_, gpu, request);
  queue_ids_.take();
  context_.listing.add_queue(request);
}

Queue& Process::queue(std::uint32_t queue_id) {
  const auto found = queues_.find(queue_id);
  require(found != queues_.end(), EFAULT);
  return found->second;
}

void Process::update_queue(kfd::UpdateQueue& request) {
  check_queue(request);
  queue(request.queue_id).update(request);
}

void Process::mask_units(kfd::UnitMask& request) {
  require(request.bits != 0 && request.bits % 32 == 0, EINVAL);
  require(request.words != 0, EFAULT);
  queue(request.queue_id).mask_units(request);
}

void Process::destroy_queue(kfd::QueueId& request) {
  require(queues_.erase(request.queue_id) == 1, EINVAL);
  queue_ids_.give_back(request.queue_id);
  context_.listing.remove_queue(request.queue_id);
}

}  // namespace vgpu
