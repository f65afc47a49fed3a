#include "queue/engine.h"

#include <array>

#include "base/errors.h"

namespace vgpu {

bool poll_holds(std::uint32_t function, std::uint32_t value, std::uint32_t wanted) {
  const std::array holds{true,
                         (value < wanted),
                         (value <= wanted),
                         (value == wanted),
                         (value != wanted),
                         (value >= wanted),
                         (value > wanted)};
  if (function >= holds.size()) unimplemented(format("comparison %u of a poll", function));
  return holds.at(function);
}

bool run_kernel(shader::Dispatch& work, const Port& port) {
  work.processor = port.processor;
  port.before_long_work();
  const shader::Outcome outcome = shader::run(work, {port.memory, port.stop, port.interrupt});
  switch (outcome.kind) {
    case shader::Outcome::Kind::kMemoryFault:
      throw MemoryFault{outcome.fault_address, outcome.fault_on_read_only};
    case shader::Outcome::Kind::kTrap:
      throw QueueError{kfd::kWaveTrap, "a kernel trapped: " + outcome.detail};
    case shader::Outcome::Kind::kUnimplemented:
      throw Fault("a kernel needs what is not implemented: " + outcome.detail);
    default:
      return outcome.kind == shader::Outcome::Kind::kFinished;
  }
}

}  // namespace vgpu
