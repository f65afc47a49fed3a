#include "driver/events.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "base/errors.h"
#include "base/posix.h"

namespace vgpu {
namespace {

constexpr std::uint64_t kNoMail = ~0ULL;
constexpr std::uint64_t kMailboxBytes = kfd::kSignalEventLimit * sizeof kNoMail;

bool has_slot(std::uint32_t type) { return type == kfd::kSignalEvent || type == kfd::kDebugEvent; }

}  // namespace

Events::Event& Events::find(std::uint32_t event_id) {
  const auto found = events_.find(event_id);
  require(found != events_.end(), EINVAL);
  return found->second;
}

Events::Event& Events::find_signal(std::uint32_t event_id) {
  Event& event = find(event_id);
  require(event.type == kfd::kSignalEvent, EINVAL);
  return event;
}

void Events::use_mailboxes(BufferStore& store, BufferRef page) {
  const std::lock_guard lock(mutex_);
  require(page->size >= kMailboxBytes, EINVAL);
  std::memset(mailboxes_.emplace(store, std::move(page), 0, kMailboxBytes).host(), 0xFF, kMailboxBytes);
}

// Empties an event's mailbox, and returns whether it was marked.
bool Events::collect_mail(std::uint32_t event_id) {
  if (!mailboxes_ || event_id >= kfd::kSignalEventLimit) return false;
  auto* mailbox = reinterpret_cast<std::uint64_t*>(mailboxes_->host()) + event_id;
  return __atomic_exchange_n(mailbox, kNoMail, __ATOMIC_SEQ_CST) != kNoMail;
}

void Events::create(kfd::CreateEvent& request) {
  const std::lock_guard lock(mutex_);
  const bool slotted = has_slot(request.type);
  require(!slotted || signal_ids_.peek() < kfd::kSignalEventLimit, ENOSPC);
  const std::uint32_t id = (slotted ? signal_ids_ : other_ids_).take();
  collect_mail(id);
  Event& event = events_[id];
  event.type = request.type;
  event.auto_reset = request.auto_reset != 0;
  request.event_id = request.trigger_data = id;
  request.page_offset = slotted ? kfd::mmap_offset(kfd::kMmapEvents, 0) : 0;
  request.slot = slotted ? id : 0;
}

void Events::destroy(kfd::EventId& request) {
  const std::lock_guard lock(mutex_);
  const Event& event = find(request.event_id);
  for (Waiter* waiter : event.waiters) {
    waiter->destroyed = true;
    waiter->wake->notify_one();
  }
  (has_slot(event.type) ? signal_ids_ : other_ids_).give_back(request.event_id);
  events_.erase(request.event_id);
}

void Events::set(kfd::EventId& request) {
  const std::lock_guard lock(mutex_);
  fire(find_signal(request.event_id));
}

void Events::reset(kfd::EventId& request) {
  const std::lock_guard lock(mutex_);
  find_signal(request.event_id).signaled = false;
}

void Events::interrupt(std::uint32_t event_id) {
  const std::lock_guard lock(mutex_);
  const auto named = events_.find(event_id);
  if (named != events_.end() && has_slot(named->second.type) && (!mailboxes_ || collect_mail(event_id)))
    return fire(named->second);
  for (auto& [id, event] : events_) {
    if (collect_mail(id)) fire(event);
  }
}

void Events::signal(std::uint32_t event_id) {
  const std::lock_guard lock(mutex_);
  const auto found = events_.find(event_id);
  if (found != events_.end() && has_slot(found->second.type)) fire(found->second);
}

void Events::raise(std::uint32_t type, const kfd::EventPayload& payload) {
  const std::lock_guard lock(mutex_);
  for (auto& [id, event] : events_) {
    if (event.type != type) continue;
    event.payload = payload;
    fire(event);
  }
}

void Events::fire(Event& event) {
  event.signaled = !event.auto_reset || event.waiters.empty();
  ++event.age;
  for (Waiter* waiter : event.waiters) {
    waiter->activated = true;
    waiter->wake->notify_one();
  }
}

void Events::enlist(Event& event, const kfd::EventData& data, Waiter& waiter) {
  const bool aged =
      event.type == kfd::kSignalEvent && data.payload.last_age != 0 && data.payload.last_age != event.age;
  waiter.activated = event.signaled || aged;
  event.signaled = event.signaled && !event.auto_reset;
  if (!waiter.activated) event.waiters.push_back(&waiter);
}

void Events::wait(kfd::WaitEvents& request) {
  const std::span wanted(user_pointer<kfd::EventData>(request.events), request.count);
  std::condition_variable wake;
  std::vector<Waiter> waiters(wanted.size(), Waiter{&wake});
  std::unique_lock lock(mutex_);
  for (const kfd::EventData& data : wanted) find(data.event_id);
  for (std::size_t i = 0; i < wanted.size(); ++i) enlist(find(wanted[i].event_id), wanted[i], waiters[i]);

  const auto count = [&](bool Waiter::* flag) {
    return static_cast<std::size_t>(
        std::count_if(waiters.begin(), waiters.end(), [&](const Waiter& waiter) { return waiter.*flag; }));
  };
  const std::size_t needed =
      request.wait_for_all != 0 ? waiters.size() : std::min<std::size_t>(waiters.size(), 1);
  const auto over = [&] { return count(&Waiter::destroyed) > 0 || count(&Waiter::activated) >= needed; };
  if (request.timeout_ms == kfd::kWaitForever) {
    wake.wait(lock, over);
  } else if (request.timeout_ms != 0) {
    wake.wait_for(lock, std::chrono::milliseconds(request.timeout_ms), over);
  }

  request.result = over() ? kfd::kWaitComplete : kfd::kWaitTimeout;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const auto found = events_.find(wanted[i].event_id);
    if (found == events_.end()) continue;
    Event& event = found->second;
    std::erase(event.waiters, &waiters[i]);
    if (request.result != kfd::kWaitComplete || !waiters[i].activated) continue;
    if (event.type != kfd::kSignalEvent) {
      wanted[i].payload = event.payload;
    } else if (wanted[i].payload.last_age != 0) {
      wanted[i].payload.last_age = event.age;
    }
  }
  require(count(&Waiter::destroyed) == 0, EIO);
}

}  // namespace vgpu
