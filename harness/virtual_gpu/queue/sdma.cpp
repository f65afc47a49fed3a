// The copy engine: SDMA 4.4 packets.
#include <array>

#include "base/errors.h"
#include "base/config.h"
#include "queue/engine.h"

namespace vgpu {
namespace {

// The opcode, with the sub-opcode in the second byte.
enum Operation : std::uint16_t {
  kNop = 0x0000,
  kCopyLinear = 0x0001,
  kCopyRectangle = 0x0401,
  kFence = 0x0005,
  kTrap = 0x0006,
  kPoll = 0x0008,
  kAtomic = 0x000A,
  kFill = 0x000B,
  kTimestamp = 0x020D,
};

constexpr std::uint32_t kAtomicAdd64 = 47;
constexpr std::uint32_t kRetryForever = 0xFFF;
constexpr std::uint64_t kLongWorkBytes = 256 << 10;

struct SdmaPacket {
  std::array<std::uint32_t, 13> words{};

  std::uint32_t field(std::size_t word, unsigned first, unsigned width) const {
    return words.at(word) >> first & ((1U << width) - 1);
  }
  std::uint64_t pair(std::size_t word) const {
    return std::uint64_t{words.at(word + 1)} << 32 | words.at(word);
  }
  std::uint32_t operation() const { return field(0, 0, 16); }
};

// In words. A NOP's padding is not counted.
std::size_t length_of(std::uint32_t operation) {
  switch (operation) {
    case kNop:
      return 1;
    case kTrap:
      return 2;
    case kTimestamp:
      return 3;
    case kFence:
      return 4;
    case kFill:
      return 5;
    case kPoll:
      return 6;
    case kCopyLinear:
      return 7;
    case kAtomic:
      return 8;
    case kCopyRectangle:
      return 13;
    default:
      unimplemented(format("SDMA opcode %u, sub-opcode %u,", operation & 0xFF, operation >> 8));
  }
}

void announce(std::uint64_t bytes, const Port& port) {
  if (bytes >= kLongWorkBytes) port.before_long_work();
}

void copy_linear(const SdmaPacket& packet, const Port& port) {
  if (packet.field(2, 16, 2) != 0 || packet.field(2, 24, 2) != 0)
    unimplemented("an SDMA copy that swaps bytes");
  const std::uint64_t size = packet.field(1, 0, 30) + 1;
  announce(size, port);
  port.memory.copy(packet.pair(5), packet.pair(3), size);
}

void copy_rectangle(const SdmaPacket& packet, const Port& port) {
  const std::uint64_t element = 1U << packet.field(0, 29, 3);
  // The source's five words start at 1, and the target's at 6.
  const auto row = [&](std::size_t side, std::uint64_t y, std::uint64_t z) {
    const std::uint64_t pitch = packet.field(side + 3, 13, 19) + 1;
    const std::uint64_t slice = packet.field(side + 4, 0, 28) + 1;
    return packet.pair(side) +
           element * (packet.field(side + 2, 0, 14) + (packet.field(side + 2, 16, 14) + y) * pitch +
                      (packet.field(side + 3, 0, 11) + z) * slice);
  };
  port.before_long_work();
  for (std::uint64_t z = 0; z <= packet.field(12, 0, 11) && !port.stop; ++z) {
    for (std::uint64_t y = 0; y <= packet.field(11, 16, 14); ++y) {
      port.memory.copy(row(6, y, z), row(1, y, z), element * (packet.field(11, 0, 14) + 1));
    }
  }
}

void fill(const SdmaPacket& packet, const Port& port) {
  const std::uint32_t unit = 1U << packet.field(0, 30, 2);
  if (unit != 1 && unit != 4) unimplemented(format("an SDMA fill in units of %u bytes", unit));
  const std::uint64_t size = packet.field(4, 0, 30) / unit * unit + unit;
  announce(size, port);
  port.memory.fill(packet.pair(1) / unit * unit,
                   unit == 4 ? packet.words[3] : packet.field(3, 0, 8) * 0x01010101, size);
}

bool poll(const SdmaPacket& packet, Access& memory) {
  const std::uint32_t function = packet.field(0, 28, 3);
  // "Always" is how the runtime flushes the host data path.
  if (function == 0) return true;
  if (packet.field(0, 31, 1) == 0) unimplemented("an SDMA poll of a register");
  if (function == 7) unimplemented("function 7 of the SDMA poll");
  if (packet.field(5, 16, 12) != kRetryForever) unimplemented("an SDMA poll that gives up");
  const std::uint32_t value = memory.load<std::uint32_t>(packet.pair(1)) & packet.words[4];
  const std::uint32_t wanted = packet.words[3];
  const std::array holds{(value < wanted),  (value <= wanted), (value == wanted),
                         (value != wanted), (value >= wanted), (value > wanted)};
  return holds.at(function - 1);
}

bool execute(const SdmaPacket& packet, const Port& port) {
  switch (packet.operation()) {
    case kPoll:
      return poll(packet, port.memory);
    case kCopyLinear:
      copy_linear(packet, port);
      break;
    case kCopyRectangle:
      copy_rectangle(packet, port);
      break;
    case kFill:
      fill(packet, port);
      break;
    case kFence:
      port.memory.store(packet.pair(1), packet.words[3]);
      break;
    case kTimestamp:
      port.memory.store(packet.pair(1), gpu_clock());
      break;
    case kTrap:
      port.interrupt(packet.field(1, 0, 28));
      break;
    case kAtomic:
      if (packet.field(0, 25, 7) != kAtomicAdd64)
        unimplemented(format("SDMA atomic %u", packet.field(0, 25, 7)));
      port.memory.add(packet.pair(1), packet.pair(3));
      break;
    default:
      break;
  }
  return true;
}

class SdmaEngine final : public Engine {
 public:
  explicit SdmaEngine(const Ring& ring) : ring_(ring) {}

  Step step(const Port& port) override {
    const auto written = port.memory.load<std::uint64_t>(ring_.write_pointer);
    if (written <= position_) return Step::kEmpty;
    SdmaPacket packet;
    packet.words[0] = word(0, port.memory);
    const std::size_t length = length_of(packet.operation());
    const std::uint64_t bytes = (length + (packet.operation() == kNop ? packet.field(0, 16, 14) : 0)) * 4;
    if (written - position_ < bytes) return Step::kBlocked;
    for (std::size_t index = 1; index < length; ++index) packet.words.at(index) = word(index, port.memory);
    if (!execute(packet, port)) return Step::kBlocked;
    position_ += bytes;
    port.memory.store(ring_.read_pointer, position_);
    return Step::kAdvanced;
  }

 private:
  std::uint32_t word(std::size_t index, Access& memory) const {
    return memory.load<std::uint32_t>(ring_.base + (position_ + index * 4) % ring_.size);
  }

  Ring ring_;
  std::uint64_t position_ = 0;  // in bytes; it never wraps
};

}  // namespace

std::unique_ptr<Engine> make_sdma_engine(const Ring& ring) { return std::make_unique<SdmaEngine>(ring); }

}  // namespace vgpu
