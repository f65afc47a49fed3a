// The state that the parts of the driver share within one process.
#pragma once

#include <array>
#include <span>

#include "abi/kfd.h"
#include "driver/events.h"
#include "driver/gpu.h"
#include "driver/listing.h"
#include "memory/store.h"

namespace vgpu {

struct Context {
  explicit Context(Config described) : config(std::move(described)), store(config) {
    for (unsigned index = 0; index < config.cards.size(); ++index) {
      gpus.at(index).index = index;
      gpus.at(index).id = config.cards[index].gpu_id;
    }
  }

  Gpu& gpu(std::uint32_t gpu_id) { return gpus.at(config.gpu_by_id(gpu_id)); }

  // As kfd_bind_process_to_device.
  Gpu& bound_gpu(std::uint32_t gpu_id) {
    Gpu& found = gpu(gpu_id);
    require(found.space != nullptr, ENODEV);
    return found;
  }

  const BufferRef& doorbells(Gpu& owner) { return registers(owner, owner.doorbells, kfd::kDoorbellBytes); }
  const BufferRef& mmio(Gpu& owner) { return registers(owner, owner.mmio, kPageSize); }

  const Config config;
  BufferStore store;
  Listing listing{config, store};
  Events events;
  // Whether the runtime has asked to hear of its queues' exceptions.
  std::atomic<bool> runtime_enabled = false;
  std::array<Gpu, Ledger::kMaxGpus> gpus;

 private:
  const BufferRef& registers(const Gpu& owner, BufferRef& page, std::uint64_t size) {
    if (!page) page = store.create({.size = size, .gpu = owner.index, .domain = Domain::kRegisters});
    return page;
  }
};

}  // namespace vgpu
