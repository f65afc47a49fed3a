// Routes each KFD ioctl to the part that answers it.
#include "driver/process.h"

namespace vgpu {
namespace {

enum Number : std::uint8_t {
  kGetVersion = 0x01,
  kCreateQueue = 0x02,
  kDestroyQueue = 0x03,
  kSetMemoryPolicy = 0x04,
  kGetClockCounters = 0x05,
  kUpdateQueue = 0x07,
  kCreateEvent = 0x08,
  kDestroyEvent = 0x09,
  kSetEvent = 0x0A,
  kResetEvent = 0x0B,
  kWaitEvents = 0x0C,
  kSetScratchBacking = 0x11,
  kGetTileConfig = 0x12,
  kSetTrapHandler = 0x13,
  kGetApertures = 0x14,
  kAcquireVm = 0x15,
  kAllocate = 0x16,
  kFree = 0x17,
  kMap = 0x18,
  kUnmap = 0x19,
  kSetCuMask = 0x1A,
  kGetDmabufInfo = 0x1C,
  kImportDmabuf = 0x1D,
  kSvm = 0x20,
  kSetXnackMode = 0x21,
  kAvailableMemory = 0x23,
  kExportDmabuf = 0x24,
  kRuntimeEnable = 0x25,
  kDebugTrap = 0x26,
  kIpcImport = 0x80,
  kIpcExport = 0x81,
};

std::string name_of(unsigned number) {
  static constexpr std::array<std::pair<unsigned, const char*>, 8> kNames{{{0x06, "GET_PROCESS_APERTURES"},
                                                                           {0x1B, "GET_QUEUE_WAVE_STATE"},
                                                                           {0x1E, "ALLOC_QUEUE_GWS"},
                                                                           {0x1F, "SMI_EVENTS"},
                                                                           {0x22, "CRIU_OP"},
                                                                           {0x83, "CROSS_MEMORY_COPY"},
                                                                           {0x84, "RLC_SPM"},
                                                                           {0x85, "PC_SAMPLE"}}};
  for (const auto& [known, name] : kNames) {
    if (known == number) return format("AMDKFD_IOC_%s", name);
  }
  return format("KFD ioctl %#04x", number);
}

// 1.15 lets the runtime offer VMM, and 1.17 lets it choose a copy engine.
void version(kfd::Version& request) { request = {1, 17}; }

void clock_counters(kfd::ClockCounters& request) {
  request.gpu = gpu_clock();
  request.cpu = now_ns(CLOCK_MONOTONIC_RAW);
  request.system = now_ns(CLOCK_BOOTTIME);
  request.system_frequency = kNanosecondsPerSecond;
}

// The runtime's image support asks at start-up. No model has tiling tables.
void tile_config(kfd::TileConfig& request) {
  request = {request.tiles, request.macro_tiles, 0, 0, request.gpu_id, 0, 0, 0};
}

// A negative value only asks.
void xnack_mode(kfd::XnackMode& request) {
  require(request.enabled <= 0, EPERM);
  request.enabled = 0;
}

// It matters only to a debugger, and none can attach.
void enable_runtime(kfd::RuntimeEnable& request) { request.capabilities = 0; }

}  // namespace

void Process::kfd_ioctl(const Request& request) {
  if (answer_event_ioctl(request)) return;
  const std::lock_guard lock(mutex_);
  context_.listing.begin();
  answer_locked_ioctl(request);
}

bool Process::answer_event_ioctl(const Request& request) {
  switch (request.number()) {
    case kWaitEvents:
      scheduler_.kick();
      request.answer(context_.events, &Events::wait);
      return true;
    case kSetEvent:
      // A queue may be waiting for the signal that the host has just changed.
      scheduler_.kick();
      request.answer(context_.events, &Events::set);
      return true;
    case kResetEvent:
      request.answer(context_.events, &Events::reset);
      return true;
    case kDestroyEvent:
      request.answer(context_.events, &Events::destroy);
      return true;
    default:
      return false;
  }
}

void Process::answer_locked_ioctl(const Request& request) {
  switch (request.number()) {
    case kGetVersion:
      return request.answer<kfd::Version>(version);
    case kGetClockCounters:
      return request.answer<kfd::ClockCounters>(clock_counters);
    case kGetTileConfig:
      return request.answer<kfd::TileConfig>(tile_config);
    case kSetXnackMode:
      return request.answer<kfd::XnackMode>(xnack_mode);
    case kRuntimeEnable:
      return request.answer<kfd::RuntimeEnable>(enable_runtime);
    case kGetApertures:
      return request.answer(*this, &Process::apertures);
    case kAcquireVm:
      return request.answer(*this, &Process::acquire_vm);
    case kCreateEvent:
      return request.answer(*this, &Process::create_event);
    case kCreateQueue:
      return request.answer(*this, &Process::create_queue);
    case kUpdateQueue:
      return request.answer(*this, &Process::update_queue);
    case kDestroyQueue:
      return request.answer(*this, &Process::destroy_queue);
    case kAllocate:
      return request.answer(allocations_, &Allocations::allocate);
    case kFree:
      return request.answer(allocations_, &Allocations::release);
    case kMap:
      return request.answer(allocations_, &Allocations::map);
    case kUnmap:
      return request.answer(allocations_, &Allocations::unmap);
    case kAvailableMemory:
      return request.answer(allocations_, &Allocations::available);
    case kGetDmabufInfo:
      return request.answer(allocations_, &Allocations::describe_dmabuf);
    case kImportDmabuf:
      return request.answer(allocations_, &Allocations::import_dmabuf);
    case kExportDmabuf:
      return request.answer(allocations_, &Allocations::export_dmabuf);
    case kIpcImport:
      return request.answer(allocations_, &Allocations::import_handle);
    case kIpcExport:
      return request.answer(allocations_, &Allocations::export_handle);
    // These tune caches, scratch, trap code and compute units. The interpreter has none or its own.
    case kSetMemoryPolicy:
    case kSetScratchBacking:
    case kSetTrapHandler:
    case kSetCuMask:
      return;
    // The topology offers neither, but the runtime tries both when it explains a memory fault.
    case kSvm:
      throw Refusal{EPERM};
    case kDebugTrap:
      throw Refusal{ENODEV};
    default:
      unimplemented(name_of(request.number()));
  }
}

}  // namespace vgpu
