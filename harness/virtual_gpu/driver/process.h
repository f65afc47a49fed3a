// The driver as one process sees it. Every method throws Refusal or Fault.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "driver/allocations.h"
#include "driver/context.h"
#include "driver/queue.h"
#include "driver/render_node.h"
#include "driver/request.h"
#include "memory/cpu_mappings.h"

namespace vgpu {

// One open file of a render node. Duplicates of a descriptor have the same `id`.
struct RenderFile {
  unsigned gpu;
  std::uint64_t id;
};

struct MmapCall {
  void* address;
  std::size_t size;
  int protection;
  int flags;
  std::uint64_t offset;
};

class Process {
 public:
  // Says which render node a descriptor is, or refuses with EINVAL.
  using IdentifyRenderFile = std::function<RenderFile(int fd)>;

  Process(Config config, IdentifyRenderFile identify);

  void kfd_ioctl(const Request& request);
  void render_ioctl(const RenderFile& file, const Request& request);
  void* kfd_mmap(const MmapCall& call);
  void* render_mmap(const MmapCall& call);
  void unmapped(const void* address, std::size_t size) { cpu_mappings_.remove(address_of(address), size); }

  // In a forked child, which must never use or destroy this object afterwards.
  void abandon_after_fork() { context_.store.abandon_after_fork(); }

 private:
  bool answer_event_ioctl(const Request& request);
  void answer_locked_ioctl(const Request& request);
  RenderNode& render_node(const RenderFile& file);
  void* map(const BufferRef& buffer, const MmapCall& call);

  void apertures(kfd::GetApertures& request);
  void acquire_vm(kfd::AcquireVm& request);
  void clock_counters(kfd::ClockCounters& request);
  void tile_config(kfd::TileConfig& request);
  void xnack_mode(kfd::XnackMode& request);
  void enable_runtime(kfd::RuntimeEnable& request);
  void set_memory_policy(kfd::MemoryPolicy& request);
  void create_event(kfd::CreateEvent& request);
  void create_queue(kfd::CreateQueue& request);
  void update_queue(kfd::UpdateQueue& request);
  void mask_units(kfd::UnitMask& request);
  void destroy_queue(kfd::QueueId& request);
  Queue& queue(std::uint32_t queue_id);

  Context context_;
  IdentifyRenderFile identify_;
  CpuMappings cpu_mappings_;
  // Guards all below but the scheduler. Queues never take it, and no wait holds it.
  std::mutex mutex_;
  std::map<std::uint64_t, RenderNode> render_nodes_;
  Allocations allocations_{context_};
  Scheduler scheduler_;
  std::map<std::uint32_t, Queue> queues_;
  IdPool queue_ids_{0};
};

}  // namespace vgpu
