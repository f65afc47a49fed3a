#include "queue/scheduler.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "base/posix.h"

namespace vgpu {
namespace {

constexpr std::uint64_t kShortestNapNs = 20'000;
constexpr std::uint64_t kLongestNapNs = 4'000'000;
constexpr std::uint64_t kNapShareOfIdleTime = 8;

thread_local bool own_thread = false;

// The runtime spins while it waits for us. Since Linux 6.12 a thread with a short slice preempts such a
// spinner when it wakes; older kernels ignore the request.
void ask_for_prompt_wakeups() {
  prctl(PR_SET_TIMERSLACK, 1000);
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t slice_ns, deadline, period;
  } attributes{sizeof attributes, SCHED_OTHER, 0, getpriority(PRIO_PROCESS, 0), 0, 100'000, 0, 0};
  if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// A new thread inherits this mask, so the program's own signals never land on it.
class ProgramSignalsBlocked {
 public:
  ProgramSignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&blocked, crash);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous_);
  }
  ProgramSignalsBlocked(const ProgramSignalsBlocked&) = delete;
  ~ProgramSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

Activity vgpu_activity;

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  lead_free_.notify_all();
  nap_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

bool Scheduler::is_own_thread() { return own_thread; }

void Scheduler::add(Runnable& queue) {
  const std::lock_guard lock(mutex_);
  // With a thread for each queue, one is left to lead whenever a queue is not at long work.
  if (threads_.size() <= entries_.size()) start_thread();
  entries_.push_back({&queue, false});
  vgpu_activity.work_ns = now_ns();
  nap_.notify_one();
}

void Scheduler::remove(Runnable& queue) {
  std::unique_lock lock(mutex_);
  entry_idle_.wait(lock, [&] { return !find(&queue)->running; });
  entries_.erase(entries_.begin() + (find(&queue) - entries_.data()));
}

void Scheduler::kick() {
  {
    const std::lock_guard lock(mutex_);
    kicked_ = true;
  }
  nap_.notify_one();
}

Scheduler::Entry* Scheduler::find(const Runnable* queue) {
  return &*std::find_if(entries_.begin(), entries_.end(),
                        [&](const Entry& entry) { return entry.queue == queue; });
}

void Scheduler::start_thread() {
  const ProgramSignalsBlocked blocked;
  threads_.emplace_back([this] { serve(); });
  pthread_setname_np(threads_.back().native_handle(), kThreadName);
}

void Scheduler::serve() {
  own_thread = true;
  ask_for_prompt_wakeups();
  bool leading = false;
  const std::function<void()> hand_over = [&] {
    if (!std::exchange(leading, false)) return;
    {
      const std::lock_guard lock(mutex_);
      has_leader_ = false;
    }
    lead_free_.notify_one();
  };
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!leading && !has_leader_) leading = has_leader_ = true;
    if (leading) kicked_ = false;
    if (run_each(lock, hand_over)) {
      // The leader's nap grew while we worked, and more work is now likely.
      if (!leading) nap_.notify_one();
    } else if (!leading) {
      lead_free_.wait(lock, [&] { return !has_leader_ || stopping_; });
    } else if (!kicked_ && !stopping_) {
      const std::uint64_t nap = (now_ns() - vgpu_activity.work_ns) / kNapShareOfIdleTime;
      nap_.wait_for(lock, std::chrono::nanoseconds(std::clamp(nap, kShortestNapNs, kLongestNapNs)));
    }
  }
}

bool Scheduler::run_each(std::unique_lock<std::mutex>& lock, const std::function<void()>& before_long_work) {
  const std::uint64_t start = now_ns();
  bool worked = false;
  bool saw_all = true;
  // NOLINTNEXTLINE(modernize-loop-convert): the list can change while it is unlocked
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (std::exchange(entries_[index].running, true)) {
      saw_all = false;
      continue;
    }
    Runnable* queue = entries_[index].queue;
    lock.unlock();
    const bool advanced = queue->run(before_long_work);
    lock.lock();
    if (advanced) vgpu_activity.work_ns = now_ns();
    worked |= advanced;
    find(queue)->running = false;
    entry_idle_.notify_all();
  }
  if (saw_all && !worked) vgpu_activity.idle_pass_ns = start;
  return worked;
}

}  // namespace vgpu
