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
  explicit Context(Machine described) : machine(std::move(described)), store(machine) {
    for (unsigned index = 0; index < machine.cards.size(); ++index) {
      gpus.at(index).index = index;
      gpus.at(index).id = machine.cards[index].gpu_id;
    }
  }

  Gpu& gpu(std::uint32_t gpu_id) { return gpus.at(machine.gpu_by_id(gpu_id)); }

  // As kfd_bind_process_to_device.
  Gpu& bound_gpu(std::uint32_t gpu_id) {
    Gpu& found = gpu(gpu_id);
    require(found.space != nullptr, ENODEV);
    return found;
  }

  const BufferRef& doorbells(Gpu& owner) { return registers(owner, owner.doorbells, kfd::kDoorbellBytes); }
  const BufferRef& mmio(Gpu& owner) { return registers(owner, owner.mmio, kPageSize); }

  const Machine machine;
  BufferStore store;
  Listing listing{machine, store};
  Events events;
  std::array<Gpu, Ledger::kMaxGpus> gpus;

 private:
  const BufferRef& registers(const Gpu& owner, BufferRef& page, std::uint64_t size) {
    if (!page) page = store.create({.size = size, .gpu = owner.index, .domain = Domain::kRegisters});
    return page;
  }
};

}  // namespace vgpu
