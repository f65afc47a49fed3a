// A process's folder in /sys/class/kfd/kfd/proc, from which the SMI tools make their process lists.
#pragma once

#include <array>
#include <string>

#include "abi/kfd.h"
#include "memory/store.h"

namespace vgpu {

// Not thread-safe: Process serialises its use.
class Listing {
 public:
  Listing(const Config& config, BufferStore& store) : config_(config), store_(store) {}

  // From the first call on, the process counts as a user of the GPU.
  void begin();
  // `bytes` is negative for memory that is freed.
  void count_vram(unsigned gpu, std::int64_t bytes);
  void add_queue(const kfd::CreateQueue& queue);
  void remove_queue(std::uint32_t queue_id);

  // A process that ends cannot remove its own folder, so whoever reads the list does that first.
  static void remove_ended(const Config& config);

 private:
  void add_folder(const std::string& name) const;
  void put(const std::string& name, std::int64_t value) const;

  const Config& config_;
  BufferStore& store_;
  std::string folder_;
  std::array<std::int64_t, Ledger::kMaxGpus> vram_{};
};

}  // namespace vgpu
