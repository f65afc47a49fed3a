#include "driver/queue.h"

namespace vgpu {
namespace {

constexpr std::uint64_t kNotRung = ~0ULL;
constexpr int kPacketsPerTurn = 256;

std::unique_ptr<Engine> make_engine(std::uint32_t type, const Ring& ring, const Config& config) {
  if (type == kfd::kAqlQueue) return make_aql_engine(ring, config);
  if (type == kfd::kSdmaQueue || type == kfd::kXgmiSdmaQueue || type == kfd::kSdmaQueueOnEngine) {
    return make_sdma_engine(ring);
  }
  unimplemented(format("KFD queue type %u", type));
}

}  // namespace

Queue::Queue(Context& context, Scheduler& scheduler, Gpu& gpu, const kfd::CreateQueue& request)
    : context_(context),
      scheduler_(scheduler),
      gpu_(gpu),
      ring_{request.ring, request.ring_size, request.read_pointer, request.write_pointer},
      save_area_(request.save_area),
      engine_(make_engine(request.type, ring_, context.config)),
      doorbell_page_(context.store, context.doorbells(gpu), 0, kfd::kDoorbellBytes),
      doorbell_(reinterpret_cast<std::uint64_t*>(doorbell_page_.host()) + request.queue_id),
      interrupt_([&context](std::uint32_t event_id) { context.events.interrupt(event_id); }),
      active_(request.percentage != 0) {
  __atomic_store_n(doorbell_, kNotRung, __ATOMIC_SEQ_CST);
  scheduler_.add(*this);
}

Queue::~Queue() {
  stop_ = true;
  scheduler_.remove(*this);
}

void Queue::update(const kfd::UpdateQueue& request) {
  const bool active = request.percentage != 0 && request.ring != 0 && request.ring_size != 0;
  if (active && (request.ring != ring_.base || request.ring_size != ring_.size)) {
    unimplemented("moving a queue's ring with AMDKFD_IOC_UPDATE_QUEUE");
  }
  active_ = active;
}

bool Queue::run(const std::function<void()>& before_long_work) {
  // An idle queue touches only its doorbell, so its ring may be unmapped without a fault.
  if (__atomic_load_n(doorbell_, __ATOMIC_SEQ_CST) != kNotRung) {
    __atomic_exchange_n(doorbell_, kNotRung, __ATOMIC_SEQ_CST);
    has_work_ = true;
  }
  try {
    try {
      return run_packets(before_long_work);
    } catch (const WaveTrap& trap) {
      deliver(trap);
    }
  } catch (const MemoryFault& fault) {
    deliver(fault);
  } catch (const std::exception& failure) {
    give_up(failure.what());
  }
  return false;
}

bool Queue::run_packets(const std::function<void()>& before_long_work) {
  int done = 0;
  for (; done < kPacketsPerTurn && has_work_ && active_ && !stop_ && !gpu_.evicted; ++done) {
    Access memory(gpu_.space->table);
    const Port port{memory, stop_, interrupt_, before_long_work};
    Step step = Step::kEmpty;
    memory.guard([&] { step = engine_->step(port); });
    has_work_ = step != Step::kEmpty;
    if (step != Step::kAdvanced) break;
  }
  return done > 0;
}

void Queue::deliver(const MemoryFault& fault) {
  gpu_.evicted = true;
  const std::uint64_t page = fault.address / kPageSize * kPageSize;
  context_.config.log(format("%s: page fault: %s at address %#" PRIx64,
                              context_.config.cards[gpu_.index].pci_address.c_str(),
                              fault.read_only ? "write to a read-only page" : "no page", fault.address));
  const kfd::MemoryException exception{
      fault.read_only ? 0U : 1U, fault.read_only ? 1U : 0U, 0, 0, page, gpu_.id, 0};
  context_.events.raise(kfd::kMemoryEvent, {.memory = exception});
}

// As kfd_send_exception_to_runtime.
void Queue::deliver(const WaveTrap& trap) {
  stop_ = true;
  context_.config.log("a kernel trapped: " + trap.detail);
  Access memory(gpu_.space->table);
  kfd::SaveAreaHeader header{};
  memory.guard([&] {
    memory.read(save_area_, &header, sizeof header);
    if (header.error_address == 0) unimplemented("a trap on a queue without an error signal");
    memory.store(header.error_address, kfd::kWaveTrap);
  });
  context_.events.signal(header.error_event);
}

// The runtime hears of a GPU reset and ends the process, which is kinder than a hang.
void Queue::give_up(const char* reason) {
  gpu_.evicted = true;
  report_fault(context_.config.folder.c_str(), reason);
  context_.events.raise(kfd::kHardwareEvent, {.hardware = {0, 0, 1, gpu_.id}});
}

}  // namespace vgpu
