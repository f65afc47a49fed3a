// The command processor: HSA's 64-byte AQL packets, and AMD's vendor packets.
#include <array>
#include <cstring>

#include "base/errors.h"
#include "base/config.h"
#include "queue/engine.h"

namespace vgpu {
namespace {

enum PacketType : std::uint8_t { kVendor = 0, kInvalid = 1, kDispatch = 2, kBarrierAnd = 3, kBarrierOr = 5 };
enum VendorFormat : std::uint8_t { kIndirectPm4 = 1, kBarrierValue = 2 };
enum Condition : std::uint8_t { kEqual, kNotEqual, kLess, kAtLeast };
enum Pm4Opcode : std::uint8_t { kPm4Nop = 0x10, kPm4IndirectBuffer = 0x3F, kPm4AcquireMemory = 0x58 };

// Offsets in amd_signal_t.
constexpr std::uint64_t kSignalValue = 8;
constexpr std::uint64_t kSignalMailbox = 16;
constexpr std::uint64_t kSignalEvent = 24;
constexpr std::uint64_t kSignalStart = 32;
constexpr std::uint64_t kSignalEnd = 40;
// The offset of the read index in amd_queue_t.
constexpr std::uint64_t kQueueReadIndex = 128;

struct DispatchBody {
  std::array<std::uint16_t, 3> workgroup;
  std::uint16_t reserved;
  std::array<std::uint32_t, 3> grid;
  std::uint32_t private_segment_size, group_segment_size;
};

struct Packet {
  std::uint16_t header, setup;
  std::array<std::byte, 52> body;
  std::uint64_t completion_signal;

  template <typename T>
  T at(std::size_t offset) const {
    T value;
    std::memcpy(&value, body.data() + offset - offsetof(Packet, body), sizeof value);
    return value;
  }
};
static_assert(sizeof(Packet) == 64);

bool value_reached(const Packet& packet, Access& memory) {
  const auto signal = packet.at<std::uint64_t>(8);
  if (signal == 0) return true;
  const auto wanted = packet.at<std::int64_t>(16);
  const auto value = static_cast<std::int64_t>(memory.load<std::uint64_t>(signal + kSignalValue) &
                                               packet.at<std::uint64_t>(24));
  switch (const auto condition = packet.at<std::uint32_t>(32)) {
    case kEqual:
      return value == wanted;
    case kNotEqual:
      return value != wanted;
    case kLess:
      return value < wanted;
    case kAtLeast:
      return value >= wanted;
    default:
      unimplemented(format("condition %u of the AQL barrier-value packet", condition));
  }
}

// The runtime sends PM4 only to flush caches, and we have none.
void run_pm4(const Packet& packet, Access& memory) {
  const auto opcode_of = [](std::uint32_t header) { return header >> 8 & 0xFF; };
  const auto jump = packet.at<std::array<std::uint32_t, 4>>(4);
  if (opcode_of(jump[0]) != kPm4IndirectBuffer) unimplemented(format("PM4 opcode %#x", opcode_of(jump[0])));
  const std::uint64_t start = std::uint64_t{jump[2] & 0xFFFF} << 32 | (jump[1] & ~3U);
  for (std::uint64_t word = 0; word < (jump[3] & 0xFFFFF);) {
    const auto header = memory.load<std::uint32_t>(start + word * 4);
    if (opcode_of(header) != kPm4Nop && opcode_of(header) != kPm4AcquireMemory) {
      unimplemented(format("PM4 opcode %#x", opcode_of(header)));
    }
    word += (header >> 16 & 0x3FFF) + 2;
  }
}

void complete(std::uint64_t signal, std::uint64_t started, const Port& port) {
  // The waiter may reuse the signal as soon as its value falls, so that comes last.
  const auto mailbox = port.memory.load<std::uint64_t>(signal + kSignalMailbox);
  const auto event = port.memory.load<std::uint32_t>(signal + kSignalEvent);
  port.memory.store(signal + kSignalStart, started);
  port.memory.store(signal + kSignalEnd, gpu_clock());
  port.memory.add(signal + kSignalValue, ~0ULL);
  if (mailbox == 0) return;
  port.memory.store<std::uint64_t>(mailbox, event);
  port.interrupt(event);
}

shader::Processor processor_of(const Config& config) {
  const auto target = static_cast<shader::Target>(config.gfx_target_version);
  if (target != shader::Target::kGfx90a && target != shader::Target::kGfx942)
    unimplemented(format("the instruction set of gfx_target_version %u", config.gfx_target_version));
  const Model& model = config.model;
  return {target, model.dies, model.shader_engines, model.compute_units, model.engine_mhz};
}

class AqlEngine final : public Engine {
 public:
  AqlEngine(const Ring& ring, const Config& config) : ring_(ring), processor_(processor_of(config)) {}

  Step step(const Port& port) override {
    if (port.memory.load<std::uint64_t>(ring_.write_pointer) <= index_) return Step::kEmpty;
    const std::uint64_t slot = ring_.base + index_ * sizeof(Packet) % ring_.size;
    // The producer writes the header last.
    if ((port.memory.load<std::uint16_t>(slot) & 0xFF) == kInvalid) return Step::kBlocked;
    Packet packet{};
    port.memory.read(slot, &packet, sizeof packet);
    const std::uint64_t started = gpu_clock();
    if (!execute(packet, slot, port)) return Step::kBlocked;
    satisfied_ = 0;
    port.memory.store<std::uint16_t>(slot, kInvalid);
    port.memory.store(ring_.read_pointer, ++index_);
    if (packet.completion_signal != 0) complete(packet.completion_signal, started, port);
    return Step::kAdvanced;
  }

 private:
  bool execute(const Packet& packet, std::uint64_t slot, const Port& port) {
    switch (const unsigned type = packet.header & 0xFFU) {
      case kDispatch:
        return dispatch(packet, slot, port);
      case kBarrierAnd:
      case kBarrierOr:
        return dependencies_met(packet, type == kBarrierAnd, port.memory);
      case kVendor:
        return execute_vendor(packet, port.memory);
      default:
        unimplemented(format("AQL packet type %u", type));
    }
  }

  static bool execute_vendor(const Packet& packet, Access& memory) {
    switch (const unsigned vendor_format = packet.setup & 0xFFU) {
      case kBarrierValue:
        return value_reached(packet, memory);
      case kIndirectPm4:
        run_pm4(packet, memory);
        return true;
      default:
        unimplemented(format("AQL vendor packet format %u", vendor_format));
    }
  }

  bool dependencies_met(const Packet& packet, bool all, Access& memory) {
    unsigned present = 0;
    unsigned bit = 1;
    for (const std::uint64_t signal : packet.at<std::array<std::uint64_t, 5>>(8)) {
      if (signal != 0) {
        present |= bit;
        if ((satisfied_ & bit) == 0 && memory.load<std::uint64_t>(signal + kSignalValue) == 0)
          satisfied_ |= bit;
      }
      bit <<= 1U;
    }
    return all ? satisfied_ == present : satisfied_ != 0;
  }

  bool dispatch(const Packet& packet, std::uint64_t slot, const Port& port) const {
    const auto body = packet.at<DispatchBody>(4);
    shader::Dispatch work;
    work.processor = processor_;
    // Dimensions beyond the packet's count are ignored.
    for (unsigned axis = 0; axis < (packet.setup & 3U); ++axis) {
      work.grid.at(axis) = body.grid.at(axis);
      work.workgroup.at(axis) = body.workgroup.at(axis);
    }
    work.private_segment_size = body.private_segment_size;
    work.group_segment_size = body.group_segment_size;
    work.kernel_object = packet.at<std::uint64_t>(32);
    work.kernarg_address = packet.at<std::uint64_t>(40);
    work.packet_address = slot;
    work.queue_address = ring_.read_pointer - kQueueReadIndex;
    work.dispatch_id = index_;
    port.before_long_work();
    const shader::Outcome outcome = shader::run(work, {port.memory, port.stop, port.interrupt});
    switch (outcome.kind) {
      case shader::Outcome::Kind::kMemoryFault:
        throw MemoryFault{outcome.fault_address, outcome.fault_on_read_only};
      case shader::Outcome::Kind::kTrap:
        throw WaveTrap{outcome.detail};
      case shader::Outcome::Kind::kUnimplemented:
        throw Fault("a kernel needs what is not implemented: " + outcome.detail);
      default:
        return outcome.kind == shader::Outcome::Kind::kFinished;
    }
  }

  Ring ring_;
  shader::Processor processor_;
  std::uint64_t index_ = 0;
  // A barrier's dependency counts once it has been seen at zero, even if it rises again.
  unsigned satisfied_ = 0;
};

}  // namespace

std::unique_ptr<Engine> make_aql_engine(const Ring& ring, const Config& config) {
  return std::make_unique<AqlEngine>(ring, config);
}

}  // namespace vgpu
