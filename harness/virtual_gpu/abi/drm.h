// The layouts of the DRM ioctls that we answer (drm/drm.h and drm/amdgpu_drm.h).
#pragma once

#include <array>
#include <cstdint>

namespace vgpu::drm {

constexpr char kIoctlType = 'd';
constexpr unsigned kMajor = 226;

struct Text {
  std::uint64_t length, address;
};

struct Version {
  std::int32_t major, minor, patch, pad;
  Text name, date, description;
};

struct GemClose {
  std::uint32_t handle, pad;
};

struct Prime {
  std::uint32_t handle, flags;
  std::int32_t fd;
};

// The handle goes in through the low half, and the offset comes out.
struct GemMmap {
  std::uint64_t handle_then_offset;
};

constexpr std::uint32_t kVaMap = 1;
constexpr std::uint32_t kVaUnmap = 2;
constexpr std::uint32_t kPageReadable = 1U << 1;
constexpr std::uint32_t kPageWritable = 1U << 2;
constexpr std::uint32_t kPageExecutable = 1U << 3;
constexpr std::uint32_t kPageCaching = 0x1FU << 5;  // MTYPE and NOALLOC

struct GemVa {
  std::uint32_t handle, pad, operation, flags;
  std::uint64_t address, offset, size;
  std::uint64_t timeline_point;
  std::uint32_t timeline, input_count;
  std::uint64_t inputs;
};

// The first minor version of amdgpu's interface that reads the last four fields of GemVa.
constexpr std::uint32_t kTimelineMinor = 64;

constexpr std::uint32_t kCreateSignalled = 1U << 0;

struct SyncCreate {
  std::uint32_t handle, flags;
};

struct SyncDestroy {
  std::uint32_t handle, pad;
};

constexpr std::uint32_t kWaitAll = 1U << 0;
constexpr std::uint32_t kWaitForSubmit = 1U << 1;
constexpr std::uint32_t kWaitAvailable = 1U << 2;
constexpr std::uint32_t kWaitDeadline = 1U << 3;

// The times are moments on CLOCK_MONOTONIC.
struct SyncWait {
  std::uint64_t handles, points;
  std::int64_t timeout_ns;
  std::uint32_t count, flags, first_signalled, pad;
  std::uint64_t deadline_ns;
};

constexpr std::uint32_t kSetMetadata = 1;
constexpr std::uint32_t kGetMetadata = 2;

// Programs give it its meaning. The driver only keeps it with the buffer.
struct Metadata {
  std::uint64_t flags, tiling;
  std::uint32_t size;
  std::array<std::uint8_t, 256> bytes;
};

struct GemMetadata {
  std::uint32_t handle, operation;
  Metadata metadata;
};

constexpr std::uint32_t kGetCreateInfo = 0;

struct GemOp {
  std::uint32_t handle, operation;
  std::uint64_t value;
};

constexpr std::uint64_t kDomainGtt = 1U << 1;
constexpr std::uint64_t kDomainVram = 1U << 2;
constexpr std::uint64_t kWipeOnRelease = 1U << 9;

struct CreateInfo {
  std::uint64_t size, alignment, domains, flags;
};

constexpr std::uint32_t kInfoAccelerationWorking = 0x00;
constexpr std::uint32_t kInfoEngine = 0x02;
constexpr std::uint32_t kInfoEngineCount = 0x03;
constexpr std::uint32_t kInfoVramUsage = 0x10;
constexpr std::uint32_t kInfoGttUsage = 0x11;
constexpr std::uint32_t kInfoRegisters = 0x15;
constexpr std::uint32_t kInfoDevice = 0x16;
constexpr std::uint32_t kInfoBios = 0x1B;

constexpr std::uint32_t kBiosSize = 1;
constexpr std::uint32_t kBiosNames = 3;

constexpr std::uint32_t kAddressConfigRegister = 0x263E;  // GB_ADDR_CONFIG

struct Info {
  std::uint64_t result;
  std::uint32_t result_size, query;
  std::array<std::uint32_t, 4> arguments;
};

constexpr std::uint32_t kGraphicsEngine = 0;
constexpr std::uint32_t kComputeEngine = 1;
constexpr std::uint32_t kSdmaEngine = 2;
constexpr std::uint32_t kEngineTypes = 10;

struct EngineInfo {
  std::uint32_t major, minor;
  std::uint64_t capabilities;
  std::uint32_t start_alignment, size_alignment, ring_mask, discovered_version;
};

// The leading fields; the driver's later ones read as zero.
struct DeviceInfo {
  std::uint32_t device_id, chip_revision, external_revision, pci_revision, family;
  std::uint32_t shader_engines, arrays_per_engine, counter_khz;
  std::uint64_t engine_khz, memory_khz;
  std::uint32_t compute_units, always_on_mask;
  std::array<std::uint32_t, 16> compute_unit_bitmap;
  std::uint32_t render_pipe_mask, render_pipes, graphics_contexts, pcie_generation;
  std::uint64_t flags, first_address, address_limit;
  std::uint32_t address_alignment, fragment_size, page_size, constant_ram_size, vram_type, vram_width;
};

}  // namespace vgpu::drm
