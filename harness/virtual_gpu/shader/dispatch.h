// Runs one kernel dispatch by interpreting its code. Knows nothing of queues or the driver.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "shader/processor.h"

namespace vgpu::shader {

// A run of GPU addresses that is contiguous in host memory.
struct Region {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::byte* host = nullptr;
  bool writable = false;
  bool executable = true;
};

// The GPU's view of memory. A region's host memory stays valid until run() returns.
class Memory {
 public:
  virtual ~Memory() = default;
  virtual std::optional<Region> find(std::uint64_t address) = 0;
};

// What a dispatch reaches outside itself.
struct Host {
  Memory& memory;
  const std::atomic<bool>& stop;
  const std::function<void(std::uint32_t payload)>& interrupt;
};

// What the command processor puts in the compute registers.
struct Program {
  std::uint64_t entry = 0;
  std::array<std::uint32_t, 3> resources{};  // COMPUTE_PGM_RSRC1 to 3
  std::array<std::uint32_t, 16> user_sgprs{};
};

// The fields of an AQL dispatch packet, and where the packet came from.
struct Dispatch {
  Processor processor;
  std::array<std::uint32_t, 3> grid{1, 1, 1};  // in work-items
  std::array<std::uint32_t, 3> workgroup{1, 1, 1};
  std::uint32_t private_segment_size = 0;
  std::uint32_t group_segment_size = 0;
  std::uint64_t kernel_object = 0;  // GPU address of the kernel descriptor
  std::uint64_t kernarg_address = 0;
  std::uint64_t packet_address = 0;
  std::uint64_t queue_address = 0;
  std::uint64_t dispatch_id = 0;
  std::optional<Program> program;  // a PM4 dispatch has this, and no descriptor
};

struct Outcome {
  enum class Kind : std::uint8_t { kFinished, kStopped, kMemoryFault, kTrap, kUnimplemented };
  Kind kind = Kind::kFinished;
  std::uint64_t fault_address = 0;
  bool fault_on_read_only = false;
  std::string detail;  // names the instruction
};

// Returns kStopped soon after `stop` is set, even from an endless loop.
Outcome run(const Dispatch& dispatch, const Host& host);

}  // namespace vgpu::shader
