#include "queue/pm4.h"

#include <algorithm>
#include <utility>

namespace vgpu {
namespace {

enum Pm4Opcode : std::uint8_t {
  kPm4Nop = 0x10,
  kDispatchDirect = 0x15,
  kWriteData = 0x37,
  kWaitForMemory = 0x3C,
  kIndirectBuffer = 0x3F,
  kEventWrite = 0x46,
  kReleaseMemory = 0x49,
  kAcquireMemory = 0x58,
  kSetRegisters = 0x76,
};

// Numbered from COMPUTE_DISPATCH_INITIATOR.
enum Register : std::uint8_t {
  kThreads = 0x07,
  kProgram = 0x0C,
  kResources1 = 0x12,
  kResources2 = 0x13,
  kResources3 = 0x2D,
  kUserData = 0x40,
};
constexpr std::uint32_t kFirstComputeRegister = 0x200;
constexpr std::uint32_t kNopOfOneWord = 0x3FFF;

struct Pm4Header {
  explicit Pm4Header(Pm4::Packet& packet) : opcode(packet.take(0, 8, 8)), length(packet.take(0, 16, 14) + 2) {
    if (const std::uint32_t type = packet.take(0, 30, 2); type != 3)
      unimplemented(format("a PM4 packet of type %u", type));
    packet.ignore(0, 1, 1, "graphics or compute: a compute queue has only the latter");
    if (opcode == kPm4Nop && length == kNopOfOneWord + 2) length = 1;
  }

  // The words before any data, padding or registers' values.
  std::uint32_t fixed_words() const {
    switch (opcode) {
      case kPm4Nop:
        return 1;
      case kSetRegisters:
      case kEventWrite:
        return 2;
      case kWriteData:
      case kIndirectBuffer:
        return 4;
      case kDispatchDirect:
        return 5;
      case kWaitForMemory:
      case kAcquireMemory:
        return 7;
      case kReleaseMemory:
        return 8;
      default:
        unimplemented(format("PM4 opcode %#x", opcode));
    }
  }

  void check_length() const {
    const bool has_tail = opcode == kPm4Nop || opcode == kSetRegisters || opcode == kWriteData;
    if (has_tail ? length < fixed_words() : length != fixed_words())
      unimplemented(format("PM4 opcode %#x with %u words", opcode, length));
  }

  std::uint32_t opcode, length;
};

template <typename ReadData>
void write_data(Pm4::Packet& packet, std::uint32_t count, ReadData read_data, Access& memory) {
  constexpr std::uint32_t kThroughCache = 2, kToMemory = 5;
  const std::uint32_t destination = packet.take(1, 8, 4);
  const std::uint64_t stride = packet.flag(1, 16) ? 0 : 4;
  packet.ignore(1, 20, 1, "confirmation: every write ends before the next packet begins");
  packet.ignore(1, 25, 2, kNoCaches);
  const std::uint64_t address = packet.pair(2, 4);
  packet.finish("PM4's WRITE_DATA");
  if (destination != kThroughCache && destination != kToMemory)
    unimplemented(format("destination %u of PM4's WRITE_DATA", destination));
  for (std::uint32_t index = 0; index < count; ++index)
    memory.store(address + index * stride, read_data(index));
}

bool wait_for_memory(Pm4::Packet& packet, Access& memory) {
  const std::uint32_t function = packet.take(1, 0, 3);
  if (!packet.flag(1, 4)) unimplemented("a PM4 wait for a register");
  const std::uint64_t address = packet.pair(2, 4);
  const std::uint32_t wanted = packet.take(4);
  const std::uint32_t mask = packet.take(5);
  packet.ignore(6, 0, 16, kOnlyTiming);
  packet.ignore(6, 31, 1, "giving way to other queues: a queue that waits always does");
  packet.finish("PM4's WAIT_REG_MEM");
  return poll_holds(function, memory.load<std::uint32_t>(address) & mask, wanted);
}

// It waits for the kernels before it, and those have ended.
void write_event(Pm4::Packet& packet) {
  constexpr std::uint32_t kPartialFlush = 7, kPartialFlushIndex = 4;
  if (packet.take(1, 0, 6) != kPartialFlush || packet.take(1, 8, 4) != kPartialFlushIndex)
    unimplemented("a PM4 event other than CS_PARTIAL_FLUSH");
  packet.finish("PM4's EVENT_WRITE");
}

void acquire_memory(Pm4::Packet& packet) {
  packet.ignore_words(1, 5, kNoCaches);
  packet.ignore(6, 0, 16, kOnlyTiming);
  packet.finish("PM4's ACQUIRE_MEM");
}

void release_memory(Pm4::Packet& packet, const Port& port) {
  enum Data : std::uint8_t { kNothing, kLowWord, kBothWords, kClock };
  enum Then : std::uint8_t { kGoOn, kInterrupt, kConfirmAndInterrupt, kConfirm };
  constexpr std::uint32_t kFlushAndStamp = 0x14, kEndOfPipe = 5;
  if (packet.take(1, 0, 6) != kFlushAndStamp || packet.take(1, 8, 4) != kEndOfPipe)
    unimplemented("a PM4 release at an event other than CACHE_FLUSH_AND_INV_TS");
  for (const unsigned bit : {12U, 13U, 15U, 16U, 17U, 19U, 20U, 21U, 25U, 26U})
    packet.ignore(1, bit, 1, kNoCaches);
  packet.ignore(2, 16, 1, kNoCaches);
  const std::uint32_t then = packet.take(2, 24, 2);
  const std::uint32_t data = packet.take(2, 29, 2);
  const std::uint64_t address = packet.pair(3, data >= kBothWords ? 8 : 4);
  const std::uint64_t value = packet.pair(5);
  const std::uint32_t event = packet.take(7);
  packet.finish("PM4's RELEASE_MEM");
  if (data == kLowWord) port.memory.store(address, static_cast<std::uint32_t>(value));
  if (data >= kBothWords) port.memory.store(address, data == kClock ? gpu_clock() : value);
  if (then == kInterrupt || then == kConfirmAndInterrupt) port.interrupt(event);
}

class Pm4Engine final : public Engine {
 public:
  explicit Pm4Engine(const Ring& ring) : ring_(ring) {}

  // Both pointers count words. The read pointer has 32 bits, and wraps with the ring.
  Step step(const Port& port) override {
    const Pm4::Stream stream{ring_.base, ring_.size / 4,
                             port.memory.load<std::uint64_t>(ring_.write_pointer)};
    if (stream.end <= position_) return Step::kEmpty;
    if (!pm4_.step(stream, position_, port)) return Step::kBlocked;
    port.memory.store(ring_.read_pointer, static_cast<std::uint32_t>(position_ % stream.size));
    return Step::kAdvanced;
  }

 private:
  Ring ring_;
  Pm4 pm4_;
  std::uint64_t position_ = 0;
};

}  // namespace

bool Pm4::step(const Stream& stream, std::uint64_t& position, const Port& port) {
  const auto word = [&](std::uint64_t index) {
    return port.memory.load<std::uint32_t>(stream.base + (position + index) % stream.size * 4);
  };
  Packet::Array words{word(0)};
  Packet first(words);
  const Pm4Header header(first);
  header.check_length();
  if (stream.end - position < header.length) {
    if (in_buffer_) unimplemented("a PM4 packet that runs past the end of its buffer");
    return false;
  }
  const std::uint32_t fixed = header.fixed_words();
  for (std::uint32_t index = 1; index < fixed; ++index) words.at(index) = word(index);
  first.finish("a PM4 packet");
  Packet packet(words);
  packet.take(0);

  bool done = true;
  switch (header.opcode) {
    case kDispatchDirect:
      done = dispatch(packet, port);
      break;
    case kWriteData:
      write_data(
          packet, header.length - fixed, [&](std::uint32_t index) { return word(fixed + index); },
          port.memory);
      break;
    case kWaitForMemory:
      done = wait_for_memory(packet, port.memory);
      break;
    case kIndirectBuffer:
      done = run_buffer(words, port);
      break;
    case kEventWrite:
      write_event(packet);
      break;
    case kReleaseMemory:
      release_memory(packet, port);
      break;
    case kAcquireMemory:
      acquire_memory(packet);
      break;
    case kSetRegisters: {
      const std::uint32_t offset = packet.take(1, 0, 16);
      packet.finish("PM4's SET_SH_REG");
      for (std::uint32_t index = 0; index < header.length - fixed; ++index) {
        const std::uint32_t place = offset + index - kFirstComputeRegister;
        if (place >= registers_.size()) unimplemented(format("shader register %#x", offset + index));
        registers_.at(place) = word(fixed + index);
      }
      break;
    }
    default:
      break;
  }
  if (done) position += header.length;
  return done;
}

bool Pm4::run_buffer(const Packet::Array& words, const Port& port) {
  Packet packet(words);
  const Pm4Header header(packet);
  if (header.opcode != kIndirectBuffer)
    unimplemented(format("PM4 opcode %#x in an AQL packet", header.opcode));
  header.check_length();
  if (in_buffer_) unimplemented("a PM4 buffer that names another");
  const std::uint64_t base = std::uint64_t{packet.take(2, 0, 16)} << 32 | packet.take(1, 2, 30) << 2;
  const std::uint32_t size = packet.take(3, 0, 20);
  if (!packet.flag(3, 23)) unimplemented("a PM4 buffer that is not marked as valid");
  packet.ignore(3, 22, 1, kNoCaches);
  packet.ignore(3, 28, 2, kNoCaches);
  packet.finish("PM4's INDIRECT_BUFFER");
  in_buffer_ = true;
  while (buffer_position_ < size && step({base, size, size}, buffer_position_, port)) {
  }
  in_buffer_ = false;
  if (buffer_position_ < size) return false;
  buffer_position_ = 0;
  return true;
}

bool Pm4::dispatch(Packet& packet, const Port& port) const {
  if (!packet.flag(4, 0)) unimplemented("a PM4 dispatch that does not enable the shader");
  packet.ignore(4, 2, 1, "starting at the origin: no other start is implemented");
  packet.ignore(4, 10, 2, kNoCaches);
  const bool counts_work_items = packet.flag(4, 5);
  Fields<0x50> registers(registers_);
  shader::Dispatch work;
  for (unsigned axis = 0; axis < 3; ++axis) {
    work.workgroup.at(axis) = registers.take(kThreads + axis, 0, 16);
    const std::uint64_t items =
        std::uint64_t{packet.take(1 + axis)} * (counts_work_items ? 1 : work.workgroup.at(axis));
    if (!std::in_range<std::uint32_t>(items))
      unimplemented("a PM4 dispatch of 2^32 work-items along an axis");
    work.grid.at(axis) = static_cast<std::uint32_t>(items);
  }
  shader::Program& program = work.program.emplace();
  program.entry = (std::uint64_t{registers.take(kProgram + 1, 0, 8)} << 32 | registers.take(kProgram)) << 8;
  program.resources = {registers.take(kResources1), registers.take(kResources2), registers.take(kResources3)};
  work.group_segment_size = registers.take(kResources2, 15, 9) * port.processor.lds_granule();
  if (registers.flag(kResources2, 0)) unimplemented("scratch memory for a PM4 dispatch");
  for (std::size_t index = 0; index < program.user_sgprs.size(); ++index)
    program.user_sgprs.at(index) = registers.take(kUserData + index);
  packet.finish("PM4's DISPATCH_DIRECT");
  registers.finish("the compute registers");
  return run_kernel(work, port);
}

std::unique_ptr<Engine> make_pm4_engine(const Ring& ring) { return std::make_unique<Pm4Engine>(ring); }

}  // namespace vgpu
