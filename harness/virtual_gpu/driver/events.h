// KFD events, as kfd_events.c has them: auto-reset, with ages.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "abi/kfd.h"
#include "base/id_pool.h"
#include "memory/page_table.h"

namespace vgpu {

class Events {
 public:
  // The page in which the GPU marks an event's mailbox before it interrupts.
  void use_mailboxes(BufferStore& store, BufferRef page);

  void create(kfd::CreateEvent& request);
  void destroy(kfd::EventId& request);
  void set(kfd::EventId& request);
  void reset(kfd::EventId& request);
  void wait(kfd::WaitEvents& request);

  // From the GPU, as kfd_signal_event_interrupt. A kernel sends only the low byte of its event's ID.
  void interrupt(std::uint32_t event_id);
  // Sets an event whatever its mailbox holds, unless it is gone.
  void signal(std::uint32_t event_id);
  // Sets every event of an exception type.
  void raise(std::uint32_t type, const kfd::EventPayload& payload);

 private:
  struct Waiter {
    std::condition_variable* wake = nullptr;
    bool activated = false;
    bool destroyed = false;
  };

  struct Event {
    std::uint32_t type = 0;
    bool auto_reset = false;
    bool signaled = false;
    std::uint64_t age = 1;
    kfd::EventPayload payload{};
    std::vector<Waiter*> waiters;
  };

  Event& find(std::uint32_t event_id);
  Event& find_signal(std::uint32_t event_id);
  bool collect_mail(std::uint32_t event_id);
  static void fire(Event& event);
  static void enlist(Event& event, const kfd::EventData& data, Waiter& waiter);

  std::mutex mutex_;
  std::map<std::uint32_t, Event> events_;
  std::optional<View> mailboxes_;
  IdPool signal_ids_{1};
  IdPool other_ids_{1U << 30};
};

}  // namespace vgpu
