#include "shader/address_space.h"

#include "shader/dispatch.h"
#include "shader/halt.h"

namespace vgpu::shader {

void AddressSpace::read_across_regions(u64 address, std::byte* to, u32 size) {
  for (u32 index = 0; index < size; ++index) to[index] = *contiguous(address + index, 1, false);
}

u32 AddressSpace::fetch(u64 address) {
  if (!look_up(address).executable) memory_fault(address);
  u32 word = 0;
  read(address, &word, sizeof word);
  return word;
}

// As in read(), aligned words move in one piece.
void AddressSpace::write(u64 address, const void* from, u32 size) {
  std::byte* host = contiguous(address, size, true);
  const bool aligned = host != nullptr && (reinterpret_cast<std::uintptr_t>(host) & (size - 1)) == 0;
  if (aligned && size == 4) {
    u32 value = 0;
    std::memcpy(&value, from, 4);
    __atomic_store_n(reinterpret_cast<u32*>(host), value, __ATOMIC_RELEASE);
  } else if (aligned && size == 8) {
    u64 value = 0;
    std::memcpy(&value, from, 8);
    __atomic_store_n(reinterpret_cast<u64*>(host), value, __ATOMIC_RELEASE);
  } else if (host != nullptr) {
    std::memcpy(host, from, size);
  } else {
    for (u32 index = 0; index < size; ++index) {
      *contiguous(address + index, 1, true) = static_cast<const std::byte*>(from)[index];
    }
  }
}

const AddressSpace::Span& AddressSpace::look_up(u64 address) {
  for (const Span& span : cache_) {
    if (address - span.address < span.size) return span;
  }
  const Span found = find(address);
  if (address - found.address >= found.size) memory_fault(address);
  return cache_[misses_++ % cache_.size()] = found;
}

AddressSpace::Span AddressSpace::find(u64 address) {
  if (address >> 32 == kSharedAperture >> 32) return {kSharedAperture, local_.lds_size, local_.lds, true};
  if (const u64 wave = (address - kScratchBase) / kScratchSpacing; wave < local_.waves) {
    const u64 size = local_.scratch_per_wave;
    return {kScratchBase + wave * kScratchSpacing, size, local_.scratch + wave * size, true};
  }
  const Region region = memory_.find(address).value_or(Region{});
  return {region.address, region.size, region.host, region.writable, region.executable};
}

void AddressSpace::refuse_write(u64 address) { memory_fault(address, true); }

}  // namespace vgpu::shader
