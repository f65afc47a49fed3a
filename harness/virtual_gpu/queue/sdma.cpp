// The copy engine: SDMA 4.4 packets.
#include <array>

#include "base/config.h"
#include "base/errors.h"
#include "base/fields.h"
#include "queue/engine.h"

namespace vgpu {
namespace {

using SdmaPacket = Fields<13>;

constexpr unsigned kBroadcastBit = 27;
constexpr std::uint32_t kAtomicAdd64 = 47;
constexpr std::uint32_t kRetryForever = 0xFFF;
constexpr std::uint64_t kLongWorkBytes = 256 << 10;

void announce(std::uint64_t bytes, const Port& port) {
  if (bytes >= kLongWorkBytes) port.before_long_work();
}

bool copy_linear(SdmaPacket& packet, const Port& port) {
  const std::uint64_t size = packet.take(1, 0, 30) + 1;
  for (const unsigned first : {10U, 18U, 26U}) packet.ignore(2, first, 3, kNoCaches);
  const std::uint64_t source = packet.pair(3);
  const std::uint64_t target = packet.pair(5);
  const bool broadcast = packet.flag(0, kBroadcastBit);
  const std::uint64_t second_target = packet.pair(7);
  packet.finish("SDMA's linear copy");
  if (broadcast && (target - second_target) % 32 != 0)
    unimplemented("an SDMA broadcast to addresses that are aligned differently");
  announce(size, port);
  port.memory.copy(target, source, size);
  if (broadcast) port.memory.copy(second_target, source, size);
  return true;
}

// One side of a rectangle's copy, in bytes.
struct Surface {
  Surface(SdmaPacket& packet, std::size_t word, std::uint64_t element)
      : pitch(element * (packet.take(word + 3, 13, 19) + 1)),
        slice(element * (packet.take(word + 4, 0, 28) + 1)),
        corner(packet.pair(word) + element * packet.take(word + 2, 0, 14) +
               pitch * packet.take(word + 2, 16, 14) + slice * packet.take(word + 3, 0, 11)) {}

  std::uint64_t row(std::uint64_t y, std::uint64_t z) const { return corner + y * pitch + z * slice; }

  std::uint64_t pitch, slice, corner;
};

bool copy_rectangle(SdmaPacket& packet, const Port& port) {
  const std::uint32_t element = 1U << packet.take(0, 29, 3);
  const Surface source(packet, 1, element);
  const Surface target(packet, 6, element);
  const std::uint64_t width = element * (packet.take(11, 0, 14) + 1);
  const std::uint32_t last_row = packet.take(11, 16, 14);
  const std::uint32_t last_slice = packet.take(12, 0, 11);
  packet.finish("SDMA's copy of a rectangle");
  if (element > 16) unimplemented(format("an SDMA copy of elements of %u bytes", element));
  port.before_long_work();
  for (std::uint64_t z = 0; z <= last_slice && !port.stop; ++z) {
    for (std::uint64_t y = 0; y <= last_row; ++y) port.memory.copy(target.row(y, z), source.row(y, z), width);
  }
  return true;
}

bool fill(SdmaPacket& packet, const Port& port) {
  const std::uint32_t unit = 1U << packet.take(0, 30, 2);
  if (unit != 1 && unit != 4) unimplemented(format("an SDMA fill in units of %u bytes", unit));
  const std::uint64_t target = packet.pair(1, unit);
  const std::uint32_t pattern = unit == 4 ? packet.take(3) : (packet.take(3) & 0xFF) * 0x01010101;
  const std::uint64_t size = packet.take(4, 0, 30) / unit * unit + unit;
  packet.finish("SDMA's fill");
  announce(size, port);
  port.memory.fill(target, pattern, size);
  return true;
}

bool poll(SdmaPacket& packet, const Port& port) {
  packet.ignore(0, 26, 1, "flush of the host data path: the CPU's writes are never held back");
  packet.ignore(5, 0, 16, kOnlyTiming);
  const std::uint32_t function = packet.take(0, 28, 3);
  const bool in_memory = packet.flag(0, 31);
  const std::uint64_t address = packet.pair(1, 4);
  const std::uint32_t wanted = packet.take(3);
  const std::uint32_t mask = packet.take(4);
  const std::uint32_t retries = packet.take(5, 16, 12);
  packet.finish("SDMA's poll");
  // "Always" is how the runtime flushes the host data path.
  if (function == 0) return true;
  if (!in_memory) unimplemented("an SDMA poll of a register");
  if (retries != kRetryForever) unimplemented("an SDMA poll that gives up");
  return poll_holds(function, port.memory.load<std::uint32_t>(address) & mask, wanted);
}

bool fence(SdmaPacket& packet, const Port& port) {
  const std::uint64_t address = packet.pair(1, 4);
  const std::uint32_t value = packet.take(3);
  packet.finish("SDMA's fence");
  port.memory.store(address, value);
  return true;
}

bool timestamp(SdmaPacket& packet, const Port& port) {
  const std::uint64_t address = packet.pair(1, 8);
  packet.finish("SDMA's timestamp");
  port.memory.store(address, gpu_clock());
  return true;
}

bool trap(SdmaPacket& packet, const Port& port) {
  const std::uint32_t event = packet.take(1, 0, 28);
  packet.finish("SDMA's trap");
  port.interrupt(event);
  return true;
}

bool atomic(SdmaPacket& packet, const Port& port) {
  const std::uint32_t operation = packet.take(0, 25, 7);
  if (operation != kAtomicAdd64) unimplemented(format("SDMA atomic %u", operation));
  const std::uint64_t address = packet.pair(1, 8);
  const std::uint64_t addend = packet.pair(3);
  packet.finish("SDMA's atomic");
  port.memory.add(address, addend);
  return true;
}

// The opcode, with the sub-opcode in the second byte.
constexpr std::uint32_t kNop = 0x0000;
constexpr std::uint32_t kCopyLinear = 0x0001;
constexpr std::uint32_t kWrite = 0x0002;

struct Operation {
  std::uint32_t code;
  std::size_t words;
  // Returns false if the packet has to wait. Null for those that data or padding follows.
  bool (*execute)(SdmaPacket&, const Port&);
};

const Operation& operation_of(std::uint32_t header) {
  static constexpr std::array<Operation, 10> kOperations{{{kNop, 1, nullptr},
                                                          {kWrite, 4, nullptr},
                                                          {kCopyLinear, 7, copy_linear},
                                                          {0x0401, 13, copy_rectangle},
                                                          {0x0005, 4, fence},
                                                          {0x0006, 2, trap},
                                                          {0x0008, 6, poll},
                                                          {0x000A, 8, atomic},
                                                          {0x000B, 5, fill},
                                                          {0x020D, 3, timestamp}}};
  for (const Operation& operation : kOperations) {
    if (operation.code == (header & 0xFFFF)) return operation;
  }
  unimplemented(format("SDMA opcode %u, sub-opcode %u,", header & 0xFF, header >> 8 & 0xFF));
}

class SdmaEngine final : public Engine {
 public:
  explicit SdmaEngine(const Ring& ring) : ring_(ring) {}

  Step step(const Port& port) override {
    const auto written = port.memory.load<std::uint64_t>(ring_.write_pointer);
    if (written <= position_) return Step::kEmpty;
    const std::uint64_t ready = (written - position_) / 4;
    SdmaPacket::Array words{word(0, port.memory)};
    const Operation& operation = operation_of(words[0]);
    const bool broadcast = operation.code == kCopyLinear && (words[0] >> kBroadcastBit & 1) != 0;
    std::size_t length = operation.words + (broadcast ? 2 : 0);
    if (ready < length) return Step::kBlocked;
    for (std::size_t index = 1; index < length; ++index) words.at(index) = word(index, port.memory);
    SdmaPacket packet(words);
    packet.take(0, 0, 16);
    if (operation.code == kNop) length += packet.take(0, 16, 14);
    if (operation.code == kWrite) length += packet.take(3, 0, 20) + 1;
    if (ready < length) return Step::kBlocked;

    if (operation.code == kNop) {
      packet.finish("SDMA's NOP");
    } else if (operation.code == kWrite) {
      const std::uint64_t target = packet.pair(1, 4);
      packet.finish("SDMA's write");
      for (std::size_t index = operation.words; index < length; ++index)
        port.memory.store(target + (index - operation.words) * 4, word(index, port.memory));
    } else if (!operation.execute(packet, port)) {
      return Step::kBlocked;
    }
    position_ += length * 4;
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
