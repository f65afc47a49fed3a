// A user-mode queue: runs its engine when its doorbell rings, and delivers its errors as the driver does.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "driver/context.h"
#include "queue/engine.h"
#include "queue/scheduler.h"

namespace vgpu {

class Queue final : public Runnable {
 public:
  Queue(Context& context, Scheduler& scheduler, Gpu& gpu, const kfd::CreateQueue& request);
  Queue(const Queue&) = delete;
  ~Queue() override;

  void update(const kfd::UpdateQueue& request);
  void mask_units(const kfd::UnitMask& request);
  bool run(const std::function<void()>& before_long_work) override;

 private:
  bool run_packets(const std::function<void()>& before_long_work);
  void deliver(const MemoryFault& fault);
  void deliver(const QueueError& error);
  shader::Processor processor();
  void give_up(const char* reason);

  Context& context_;
  Scheduler& scheduler_;
  Gpu& gpu_;
  const Ring ring_;
  const std::uint64_t save_area_;
  const std::unique_ptr<Engine> engine_;
  const View doorbell_page_;
  std::uint64_t* const doorbell_;
  const std::function<void(std::uint32_t)> interrupt_;
  std::mutex processor_mutex_;
  shader::Processor processor_;
  std::atomic<bool> active_;
  std::atomic<bool> stop_ = false;
  bool has_work_ = false;
};

}  // namespace vgpu
