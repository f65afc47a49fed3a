// Serves all of a process's queues.
//
// A doorbell is a plain store, so it has to be polled. One thread, the leader, polls every queue and runs
// short packets itself; before long work it hands the lead to another. It never spins: it naps for a fraction
// of the time since the last work, which makes a busy GPU quick and an idle one cheap.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace vgpu {

class Runnable {
 public:
  virtual ~Runnable() = default;
  // Does a bounded amount of work, and returns whether there was any. Must not throw.
  virtual bool run(const std::function<void()>& before_long_work) = 0;
};

// On CLOCK_MONOTONIC. hip_regress reads these from outside, in this order, to prove that no queue can go on.
struct Activity {
  // When the latest pass began that found every queue empty or blocked.
  std::atomic<std::uint64_t> idle_pass_ns;
  std::atomic<std::uint64_t> work_ns;
};
extern "C" [[gnu::visibility("default")]] Activity vgpu_activity;

class Scheduler {
 public:
  // hip_regress tells our threads from the runtime's by this name.
  static constexpr const char* kThreadName = "virtual-gpu";

  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  ~Scheduler();

  void add(Runnable& queue);
  // Returns once no thread runs it.
  void remove(Runnable& queue);
  // Work is likely: cuts the leader's nap short.
  void kick();

  static bool is_own_thread();

 private:
  struct Entry {
    Runnable* queue;
    bool running;
  };

  void start_thread();
  void serve();
  bool run_each(std::unique_lock<std::mutex>& lock, const std::function<void()>& before_long_work);
  Entry* find(const Runnable* queue);

  std::mutex mutex_;
  std::condition_variable lead_free_;
  std::condition_variable nap_;
  std::condition_variable entry_idle_;
  std::vector<Entry> entries_;
  std::vector<std::thread> threads_;
  bool has_leader_ = false;
  bool kicked_ = false;
  bool stopping_ = false;
};

}  // namespace vgpu
