// The command processor: HSA's 64-byte AQL packets, and AMD's vendor packets.
#include <array>

#include "base/config.h"
#include "base/errors.h"
#include "queue/pm4.h"

namespace vgpu {
namespace {

using AqlPacket = Fields<16>;

enum PacketType : std::uint8_t { kVendor = 0, kInvalid = 1, kDispatch = 2, kBarrierAnd = 3, kBarrierOr = 5 };
enum VendorFormat : std::uint8_t { kIndirectPm4 = 1, kBarrierValue = 2 };
enum Condition : std::uint8_t { kEqual, kNotEqual, kLess, kAtLeast };

// Offsets in amd_signal_t.
constexpr std::uint64_t kSignalValue = 8;
constexpr std::uint64_t kSignalMailbox = 16;
constexpr std::uint64_t kSignalEvent = 24;
constexpr std::uint64_t kSignalStart = 32;
constexpr std::uint64_t kSignalEnd = 40;
// The offset of the read index in amd_queue_t.
constexpr std::uint64_t kQueueReadIndex = 128;
constexpr std::uint32_t kWordsAfterJump = 10;

bool value_reached(AqlPacket& packet, Access& memory) {
  const std::uint64_t signal = packet.pair(2);
  const auto wanted = static_cast<std::int64_t>(packet.pair(4));
  const std::uint64_t mask = packet.pair(6);
  const std::uint32_t condition = packet.take(8, 0, 2);
  constexpr std::string_view kReserved =
      "reserved: HIP 6 leaves them uninitialised, so the GPU cannot read them";
  packet.ignore_words(1, 1, kReserved);
  packet.ignore_words(9, 5, kReserved);
  packet.finish("AQL's barrier-value packet");
  if (signal == 0) return true;
  const auto value = static_cast<std::int64_t>(memory.load<std::uint64_t>(signal + kSignalValue) & mask);
  switch (condition) {
    case kEqual:
      return value == wanted;
    case kNotEqual:
      return value != wanted;
    case kLess:
      return value < wanted;
    default:
      return value >= wanted;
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

// What the firmware checks before it starts a kernel.
void check_dispatch(const shader::Dispatch& work, std::uint32_t dimensions,
                    const shader::Processor& processor) {
  if (dimensions == 0) throw QueueError{kfd::kInvalidDimensions, "a dispatch has no dimensions"};
  if (work.group_segment_size > processor.lds_size())
    throw QueueError{kfd::kInvalidGroupSegment,
                     format("a dispatch asks for over %u KiB of LDS", processor.lds_size() / 1024)};
  if (work.kernel_object == 0) throw QueueError{kfd::kInvalidCode, "a dispatch has a null kernel"};
  if (std::uint64_t{work.workgroup[0]} * work.workgroup[1] * work.workgroup[2] > shader::kMostWorkItems)
    throw QueueError{kfd::kInvalidWorkgroup, "a dispatch has a workgroup of over 1024 work-items"};
}

class AqlEngine final : public Engine {
 public:
  explicit AqlEngine(const Ring& ring) : ring_(ring) {}

  Step step(const Port& port) override {
    if (port.memory.load<std::uint64_t>(ring_.write_pointer) <= index_) return Step::kEmpty;
    AqlPacket::Array words{};
    const std::uint64_t slot = ring_.base + index_ * sizeof words % ring_.size;
    // The producer writes the header last.
    if ((port.memory.load<std::uint16_t>(slot) & 0xFF) == kInvalid) return Step::kBlocked;
    port.memory.read(slot, words.data(), sizeof words);
    AqlPacket packet(words);
    packet.ignore(0, 8, 1, "barrier: every packet waits for those before it");
    packet.ignore(0, 9, 4, kNoCaches);
    const std::uint64_t completion_signal = packet.pair(14);
    const std::uint64_t started = gpu_clock();
    if (!execute(packet, slot, port)) return Step::kBlocked;
    satisfied_ = 0;
    port.memory.store<std::uint16_t>(slot, kInvalid);
    port.memory.store(ring_.read_pointer, ++index_);
    if (completion_signal != 0) complete(completion_signal, started, port);
    return Step::kAdvanced;
  }

 private:
  bool execute(AqlPacket& packet, std::uint64_t slot, const Port& port) {
    switch (const std::uint32_t type = packet.take(0, 0, 8)) {
      case kDispatch:
        return dispatch(packet, slot, port);
      case kBarrierAnd:
      case kBarrierOr:
        return dependencies_met(packet, type == kBarrierAnd, port.memory);
      case kVendor:
        return execute_vendor(packet, port);
      default:
        throw QueueError{kfd::kUnsupportedPacket, format("an AQL packet has the type %u", type)};
    }
  }

  // Firmware gains formats, so one that we do not know is no error of the program's.
  bool execute_vendor(AqlPacket& packet, const Port& port) {
    const std::uint32_t vendor_format = packet.take(0, 16, 8);
    if (vendor_format == kBarrierValue) return value_reached(packet, port.memory);
    if (vendor_format != kIndirectPm4) unimplemented(format("AQL vendor packet format %u", vendor_format));
    const Pm4::Packet::Array jump{packet.take(1), packet.take(2), packet.take(3), packet.take(4)};
    if (packet.take(5) != kWordsAfterJump) unimplemented("an AQL packet that holds more PM4 than one jump");
    packet.finish("AQL's PM4 packet");
    return pm4_.run_buffer(jump, port);
  }

  bool dependencies_met(AqlPacket& packet, bool all, Access& memory) {
    std::array<std::uint64_t, 5> signals{};
    for (std::size_t index = 0; index < signals.size(); ++index)
      signals.at(index) = packet.pair(2 + 2 * index);
    packet.finish("AQL's barrier packet");
    unsigned present = 0;
    unsigned bit = 1;
    for (const std::uint64_t signal : signals) {
      if (signal != 0) {
        present |= bit;
        if ((satisfied_ & bit) == 0 && memory.load<std::uint64_t>(signal + kSignalValue) == 0)
          satisfied_ |= bit;
      }
      bit <<= 1U;
    }
    return all ? satisfied_ == present : satisfied_ != 0;
  }

  bool dispatch(AqlPacket& packet, std::uint64_t slot, const Port& port) const {
    const std::uint32_t dimensions = packet.take(0, 16, 2);
    shader::Dispatch work;
    bool exceeds_dimensions = false;
    for (unsigned axis = 0; axis < 3; ++axis) {
      const std::uint32_t workgroup = packet.take(1 + axis / 2, axis % 2 * 16, 16);
      const std::uint32_t grid = packet.take(3 + axis);
      work.workgroup.at(axis) = axis < dimensions ? workgroup : 1;
      work.grid.at(axis) = axis < dimensions ? grid : 1;
      exceeds_dimensions |= axis >= dimensions && (workgroup > 1 || grid > 1);
    }
    work.private_segment_size = packet.take(6);
    work.group_segment_size = packet.take(7);
    work.kernel_object = packet.pair(8);
    work.kernarg_address = packet.pair(10);
    packet.ignore_words(12, 2, "reserved: HIP keeps an ID there for profilers, which the GPU never reads");
    check_dispatch(work, dimensions, port.processor);
    if (exceeds_dimensions) unimplemented("a dispatch with a size along a dimension that it does not have");
    packet.finish("AQL's dispatch packet");
    work.packet_address = slot;
    work.queue_address = ring_.read_pointer - kQueueReadIndex;
    work.dispatch_id = index_;
    return run_kernel(work, port);
  }

  Ring ring_;
  Pm4 pm4_;
  std::uint64_t index_ = 0;
  // A barrier's dependency counts once it has been seen at zero, even if it rises again.
  unsigned satisfied_ = 0;
};

}  // namespace

std::unique_ptr<Engine> make_aql_engine(const Ring& ring) { return std::make_unique<AqlEngine>(ring); }

}  // namespace vgpu
