#include "driver/queue.h"

namespace vgpu {
namespace {

constexpr std::uint64_t kNotRung = ~0ULL;
constexpr int kPacketsPerTurn = 256;

shader::Processor processor_of(const Config& config) {
  const auto target = static_cast<shader::Target>(config.gfx_target_version);
  if (target != shader::Target::kGfx90a && target != shader::Target::kGfx942 &&
      target != shader::Target::kGfx950)
    unimplemented(format("the instruction set of gfx_target_version %u", config.gfx_target_version));
  const Model& model = config.model;
  return {target, model.dies, model.shader_engines, model.compute_units, model.engine_mhz};
}

// As QUEUE_IS_ACTIVE. Beyond that, the percentage and the priority change only the timing.
bool is_active(std::uint64_t ring, std::uint32_t percentage) { return ring != 0 && percentage != 0; }

std::unique_ptr<Engine> make_engine(std::uint32_t type, const Ring& ring) {
  if (type == kfd::kAqlQueue) return make_aql_engine(ring);
  if (type == kfd::kPm4Queue) return make_pm4_engine(ring);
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
      engine_(make_engine(request.type, ring_)),
      doorbell_page_(context.store, context.doorbells(gpu), 0, kfd::kDoorbellBytes),
      doorbell_(reinterpret_cast<std::uint64_t*>(doorbell_page_.host()) + request.queue_id),
      interrupt_([&context](std::uint32_t event_id) { context.events.interrupt(event_id); }),
      processor_(processor_of(context.config)),
      active_(is_active(request.ring, request.percentage)) {
  __atomic_store_n(doorbell_, kNotRung, __ATOMIC_SEQ_CST);
  scheduler_.add(*this);
}

Queue::~Queue() {
  stop_ = true;
  scheduler_.remove(*this);
}

void Queue::update(const kfd::UpdateQueue& request) {
  const bool active = is_active(request.ring, request.percentage);
  if (active && (request.ring != ring_.base || request.ring_size != ring_.size)) {
    unimplemented("moving a queue's ring with AMDKFD_IOC_UPDATE_QUEUE");
  }
  active_ = active;
}

// mqd_symmetrically_map_cu_mask deals the bits out to the dies and their engines, as we number the units.
void Queue::mask_units(const kfd::UnitMask& request) {
  const auto* words = user_pointer<const std::uint32_t>(request.words);
  shader::Processor masked = processor();
  for (std::uint32_t unit = 0; unit < masked.compute_units; ++unit)
    masked.switched_off[unit] = unit >= request.bits || (words[unit / 32] >> unit % 32 & 1) == 0;
  const std::lock_guard lock(processor_mutex_);
  processor_ = masked;
}

shader::Processor Queue::processor() {
  const std::lock_guard lock(processor_mutex_);
  return processor_;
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
    } catch (const QueueError& error) {
      deliver(error);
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
    const shader::Processor units = processor();
    const Port port{memory, units, stop_, interrupt_, before_long_work};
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
void Queue::deliver(const QueueError& error) {
  stop_ = true;
  context_.config.log(error.detail);
  if (!context_.runtime_enabled) unimplemented("an exception before AMDKFD_IOC_RUNTIME_ENABLE");
  Access memory(gpu_.space->table);
  kfd::SaveAreaHeader header{};
  memory.guard([&] {
    memory.read(save_area_, &header, sizeof header);
    if (header.error_address == 0) unimplemented("an exception on a queue without an error signal");
    memory.store(header.error_address, memory.load<std::uint64_t>(header.error_address) | error.code);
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
