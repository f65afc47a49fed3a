// The layouts of the KFD ioctls that we answer (linux/kfd_ioctl.h, interface 1.17).
#pragma once

#include <array>
#include <cstdint>

namespace vgpu::kfd {

constexpr char kIoctlType = 'K';

struct Version {
  std::uint32_t major, minor;
};

struct ClockCounters {
  std::uint64_t gpu, cpu, system, system_frequency;
  std::uint32_t gpu_id, pad;
};

struct Apertures {
  std::uint64_t lds_base, lds_limit, scratch_base, scratch_limit, gpuvm_base, gpuvm_limit;
  std::uint32_t gpu_id, pad;
};

struct GetApertures {
  std::uint64_t array;
  std::uint32_t count, pad;
};

struct AcquireVm {
  std::uint32_t drm_fd, gpu_id;
};

struct TileConfig {
  std::uint64_t tiles, macro_tiles;
  std::uint32_t tile_count, macro_tile_count, gpu_id, address_config, banks, ranks;
};

struct XnackMode {
  std::int32_t enabled;
};

struct MemoryPolicy {
  std::uint64_t aperture_base, aperture_size;
  std::uint32_t gpu_id, default_policy, aperture_policy, flags;
};

struct ScratchBacking {
  std::uint64_t address;
  std::uint32_t gpu_id, pad;
};

struct TrapHandler {
  std::uint64_t code, data;
  std::uint32_t gpu_id, pad;
};

constexpr std::uint32_t kEnable = 1U << 0;
constexpr std::uint32_t kSaveTrapRegisters = 1U << 1;

struct RuntimeEnable {
  std::uint64_t r_debug;
  std::uint32_t mode, capabilities;
};

// Memory

constexpr std::uint32_t kVram = 1U << 0;
constexpr std::uint32_t kGtt = 1U << 1;
constexpr std::uint32_t kUserptr = 1U << 2;
constexpr std::uint32_t kDoorbell = 1U << 3;
constexpr std::uint32_t kMmio = 1U << 4;
constexpr std::uint32_t kContiguous = 1U << 23;
constexpr std::uint32_t kCaching = 7U << 24;  // EXT_COHERENT, UNCACHED and COHERENT
constexpr std::uint32_t kNoSubstitute = 1U << 28;
constexpr std::uint32_t kPublic = 1U << 29;
constexpr std::uint32_t kExecutable = 1U << 30;
constexpr std::uint32_t kWritable = 1U << 31;

// An offset for mmap on /dev/kfd holds a type and a GPU's ID.
constexpr int kMmapTypeShift = 62;
constexpr int kMmapGpuShift = 46;
constexpr std::uint64_t kMmapMmio = 0;
constexpr std::uint64_t kMmapEvents = 2;
constexpr std::uint64_t kMmapDoorbell = 3;
constexpr std::uint64_t kDoorbellBytes = 8192;

constexpr std::uint64_t mmap_offset(std::uint64_t type, std::uint64_t gpu_id) {
  return type << kMmapTypeShift | gpu_id << kMmapGpuShift;
}

struct Allocate {
  std::uint64_t address, size, handle, mmap_offset;
  std::uint32_t gpu_id, flags;
};

struct Free {
  std::uint64_t handle;
};

struct MapMemory {
  std::uint64_t handle, gpu_ids;
  std::uint32_t count, done;
};

struct AvailableMemory {
  std::uint64_t available;
  std::uint32_t gpu_id, pad;
};

struct DmabufInfo {
  std::uint64_t size, metadata;
  std::uint32_t metadata_size, gpu_id, flags;
  std::int32_t fd;
};

struct ImportDmabuf {
  std::uint64_t address, handle;
  std::uint32_t gpu_id;
  std::int32_t fd;
};

struct ExportDmabuf {
  std::uint64_t handle;
  std::uint32_t flags;
  std::int32_t fd;
};

using ShareHandle = std::array<std::uint32_t, 4>;

struct IpcExport {
  std::uint64_t handle;
  ShareHandle share_handle;
  std::uint32_t gpu_id, flags;
};

struct IpcImport {
  std::uint64_t handle, address, mmap_offset;
  ShareHandle share_handle;
  std::uint32_t gpu_id, flags;
};

// Queues

constexpr std::uint32_t kPm4Queue = 0;
constexpr std::uint32_t kSdmaQueue = 1;
constexpr std::uint32_t kAqlQueue = 2;
constexpr std::uint32_t kXgmiSdmaQueue = 3;
constexpr std::uint32_t kSdmaQueueOnEngine = 4;

constexpr std::uint32_t kFullPercentage = 100;
constexpr std::uint32_t kHighestPriority = 15;
constexpr std::uint32_t kSmallestRing = 1024;

struct CreateQueue {
  std::uint64_t ring, write_pointer, read_pointer, doorbell_offset;
  std::uint32_t ring_size, gpu_id, type, percentage, priority, queue_id;
  std::uint64_t eop_buffer, eop_buffer_size, save_area;
  std::uint32_t save_area_size, control_stack_size, sdma_engine, pad;
};

struct UpdateQueue {
  std::uint64_t ring;
  std::uint32_t queue_id, ring_size, percentage, priority;
};

struct UnitMask {
  std::uint32_t queue_id, bits;
  std::uint64_t words;
};

struct QueueId {
  std::uint32_t queue_id, pad;
};

// The start of a queue's save area, which tells the driver where to report an exception.
struct SaveAreaHeader {
  std::array<std::uint32_t, 6> offsets_and_sizes;
  std::uint64_t error_address;
  std::uint32_t error_event, reserved;
};

// As KFD_EC_MASK gives them.
enum Exception : std::uint32_t {
  kWaveTrap = 1U << 1,
  kInvalidDimensions = 1U << 15,
  kInvalidGroupSegment = 1U << 16,
  kInvalidCode = 1U << 17,
  kUnsupportedPacket = 1U << 19,
  kInvalidWorkgroup = 1U << 20,
};

// Events

constexpr std::uint32_t kSignalEvent = 0;
constexpr std::uint32_t kHardwareEvent = 3;
constexpr std::uint32_t kDebugEvent = 5;
constexpr std::uint32_t kMemoryEvent = 8;
constexpr std::uint32_t kSignalEventLimit = 4096;
constexpr std::uint32_t kWaitComplete = 0;
constexpr std::uint32_t kWaitTimeout = 1;
constexpr std::uint32_t kWaitForever = 0xFFFFFFFF;

struct CreateEvent {
  std::uint64_t page_offset;
  std::uint32_t trigger_data, type, auto_reset, node_id, event_id, slot;
};

struct EventId {
  std::uint32_t event_id, pad;
};

struct MemoryException {
  std::uint32_t not_present, read_only, no_execute, imprecise;
  std::uint64_t address;
  std::uint32_t gpu_id, error_type;
};

struct HardwareException {
  std::uint32_t reset_type, reset_cause, memory_lost, gpu_id;
};

union EventPayload {
  MemoryException memory;
  HardwareException hardware;
  std::uint64_t last_age;
};

struct EventData {
  EventPayload payload;
  std::uint64_t extension;
  std::uint32_t event_id, pad;
};

struct WaitEvents {
  std::uint64_t events;
  std::uint32_t count, wait_for_all, timeout_ms, result;
};

}  // namespace vgpu::kfd
