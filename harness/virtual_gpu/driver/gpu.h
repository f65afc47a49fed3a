// What a process has on one GPU.
#pragma once

#include <atomic>
#include <cerrno>
#include <cinttypes>
#include <memory>

#include "base/errors.h"
#include "base/config.h"
#include "memory/page_table.h"

namespace vgpu {

// The address space of one open render node.
class AddressSpace {
 public:
  explicit AddressSpace(const Config& config) : config_(config) {}

  // Checks what amdgpu_vm_bo_map checks.
  void map(Mapping mapping) {
    const std::uint64_t start = mapping.address;
    const std::uint64_t size = mapping.view->size();
    require(start % kPageSize == 0 && start < PageTable::kAddressLimit, EINVAL);
    require(size <= PageTable::kAddressLimit - start, EINVAL);
    if (table.map(std::move(mapping))) return;
    config_.log(
        format("va %#" PRIx64 "-%#" PRIx64 " conflicts with an existing mapping", start, start + size));
    throw Refusal{EINVAL};
  }

  PageTable table;

 private:
  const Config& config_;
};

struct Gpu {
  unsigned index = 0;
  std::uint32_t id = 0;
  // Null until the process gives KFD a render node's address space.
  AddressSpace* space = nullptr;
  BufferRef doorbells;
  BufferRef mmio;
  // After a fault the driver takes all of the process's queues off the GPU.
  std::atomic<bool> evicted = false;
};

}  // namespace vgpu
