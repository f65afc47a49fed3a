// What executes the packets of one queue.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "abi/kfd.h"
#include "base/config.h"
#include "memory/access.h"

namespace vgpu {

// GPU addresses. The size is in bytes, and a power of two.
struct Ring {
  std::uint64_t base = 0;
  std::uint64_t size = 0;
  std::uint64_t read_pointer = 0;
  std::uint64_t write_pointer = 0;
};

// An engine's connections to the rest of the GPU.
struct Port {
  Access& memory;
  const shader::Processor& processor;
  const std::atomic<bool>& stop;
  const std::function<void(std::uint32_t event_id)>& interrupt;
  // Called before work that may take long, so that another thread serves the other queues.
  const std::function<void()>& before_long_work;
};

// A kernel executed s_trap, or the firmware rejected a packet. The queue stops, and the runtime is told.
struct QueueError {
  kfd::Exception code;
  std::string detail;
};

enum class Step : std::uint8_t { kEmpty, kBlocked, kAdvanced };

class Engine {
 public:
  virtual ~Engine() = default;
  // Executes the next packet unless it has to wait. Throws MemoryFault, QueueError or Fault.
  virtual Step step(const Port& port) = 0;
};

// The comparisons that SDMA's and PM4's polls share.
bool poll_holds(std::uint32_t function, std::uint32_t value, std::uint32_t wanted);

// Returns false if the queue was stopped meanwhile.
bool run_kernel(shader::Dispatch& work, const Port& port);

std::unique_ptr<Engine> make_aql_engine(const Ring& ring);
std::unique_ptr<Engine> make_pm4_engine(const Ring& ring);
std::unique_ptr<Engine> make_sdma_engine(const Ring& ring);

}  // namespace vgpu
