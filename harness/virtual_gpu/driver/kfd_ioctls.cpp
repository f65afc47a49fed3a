// Routes each KFD ioctl to the part that answers it.
#include "base/fields.h"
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
  static constexpr std::array<std::pair<unsigned, const char*>, 9> kNames{{{0x06, "GET_PROCESS_APERTURES"},
                                                                           {0x1B, "GET_QUEUE_WAVE_STATE"},
                                                                           {0x1E, "ALLOC_QUEUE_GWS"},
                                                                           {0x1F, "SMI_EVENTS"},
                                                                           {0x22, "CRIU_OP"},
                                                                           {0x27, "CREATE_PROCESS"},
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

}  // namespace

void Process::clock_counters(kfd::ClockCounters& request) {
  const auto is_named = [&](const Card& card) { return card.gpu_id == request.gpu_id; };
  request.gpu =
      std::any_of(context_.config.cards.begin(), context_.config.cards.end(), is_named) ? gpu_clock() : 0;
  request.cpu = now_ns(CLOCK_MONOTONIC_RAW);
  request.system = now_ns(CLOCK_BOOTTIME);
  request.system_frequency = kNanosecondsPerSecond;
}

// The runtime's image support asks at start-up. No model has tiling tables.
void Process::tile_config(kfd::TileConfig& request) {
  request = {request.tiles, request.macro_tiles, 0, 0, context_.gpu(request.gpu_id).id, 0, 0, 0};
}

// A negative value only asks.
void Process::xnack_mode(kfd::XnackMode& request) {
  require(request.enabled < 0 || queues_.empty(), EBUSY);
  require(request.enabled <= 0, EPERM);
  request.enabled = 0;
}

// The address and the trap handler's registers matter only to a debugger, and none can attach.
void Process::enable_runtime(kfd::RuntimeEnable& request) {
  allow_only(request.mode, kfd::kEnable | kfd::kSaveTrapRegisters, "the mode of AMDKFD_IOC_RUNTIME_ENABLE");
  const bool enable = (request.mode & kfd::kEnable) != 0;
  require(!enable || !context_.runtime_enabled, EBUSY);
  require(!enable || queues_.empty(), EEXIST);
  context_.runtime_enabled = enable;
  request.capabilities = 0;
}

// Each policy is "coherent" or "not coherent", and there are no caches.
void Process::set_memory_policy(kfd::MemoryPolicy& request) {
  require(request.default_policy <= 1 && request.aperture_policy <= 1, EINVAL);
  context_.gpu(request.gpu_id);
  allow_only(request.flags, 0, "the flags of AMDKFD_IOC_SET_MEMORY_POLICY");
}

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
      return request.answer(*this, &Process::clock_counters);
    case kGetTileConfig:
      return request.answer(*this, &Process::tile_config);
    case kSetXnackMode:
      return request.answer(*this, &Process::xnack_mode);
    case kRuntimeEnable:
      return request.answer(*this, &Process::enable_runtime);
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
    case kSetMemoryPolicy:
      return request.answer(*this, &Process::set_memory_policy);
    case kSetCuMask:
      return request.answer(*this, &Process::mask_units);
    // The interpreter has scratch memory of its own, and does for s_trap what the runtime's handler would.
    case kSetScratchBacking:
      return request.answer<kfd::ScratchBacking>([&](auto& given) { context_.gpu(given.gpu_id); });
    case kSetTrapHandler:
      return request.answer<kfd::TrapHandler>([&](auto& given) { context_.gpu(given.gpu_id); });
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
