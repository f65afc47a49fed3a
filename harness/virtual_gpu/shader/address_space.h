// Everything that one dispatch can address: the GPU's memory, the workgroup's LDS and each wave's scratch.
#pragma once

#include <cstddef>

#include "shader/lanes.h"

namespace vgpu::shader {

class Memory;

// The flat apertures, where the kernel driver puts them on gfx9. Each spans 4 GiB.
inline constexpr u64 kSharedAperture = u64{1} << 48;
inline constexpr u64 kPrivateAperture = u64{2} << 48;

// Scratch lies above every user address, yet within a buffer descriptor's 48 bits.
// The gap between waves turns a stack overflow into a fault.
inline constexpr u64 kScratchBase = u64{0xf} << 44;
inline constexpr u32 kScratchSpacing = 1U << 24;

class AddressSpace {
 public:
  struct Local {
    std::byte* lds = nullptr;
    u32 lds_size = 0;
    std::byte* scratch = nullptr;
    u32 scratch_per_wave = 0;
    u32 waves = 0;
  };

  explicit AddressSpace(Memory& memory) : memory_(memory) {}

  void attach(const Local& local) { local_ = local; }
  [[nodiscard]] u32 lds_size() const { return local_.lds_size; }

  // Null if the range leaves the region that holds its first byte. Faults if that byte is out of bounds.
  std::byte* contiguous(u64 address, u64 size, bool write) {
    const Span*& recent = write ? last_written_ : last_read_;
    if (address - recent->address >= recent->size) recent = &look_up(address);
    if (write && !recent->writable) refuse_write(address);
    const u64 offset = address - recent->address;
    return size <= recent->size - offset ? recent->host + offset : nullptr;
  }

  u32 fetch(u64 address);
  void read(u64 address, void* to, u32 size);
  void write(u64 address, const void* from, u32 size);

 private:
  struct Span {
    u64 address = 0;
    u64 size = 0;
    std::byte* host = nullptr;
    bool writable = false;
    bool executable = false;
  };

  void read_across_regions(u64 address, std::byte* to, u32 size);
  const Span& look_up(u64 address);
  Span find(u64 address);
  [[noreturn]] static void refuse_write(u64 address);

  Memory& memory_;
  Local local_;
  std::array<Span, 16> cache_{};
  const Span* last_read_ = cache_.data();
  const Span* last_written_ = cache_.data();
  u32 misses_ = 0;
};

// Aligned words move in one piece: a kernel's atomic loads and stores are ordinary instructions.
inline void AddressSpace::read(u64 address, void* to, u32 size) {
  const std::byte* host = contiguous(address, size, false);
  const bool aligned = host != nullptr && (reinterpret_cast<std::uintptr_t>(host) & (size - 1)) == 0;
  if (aligned && size == 4) {
    const u32 value = __atomic_load_n(reinterpret_cast<const u32*>(host), __ATOMIC_ACQUIRE);
    std::memcpy(to, &value, 4);
  } else if (aligned && size == 8) {
    const u64 value = __atomic_load_n(reinterpret_cast<const u64*>(host), __ATOMIC_ACQUIRE);
    std::memcpy(to, &value, 8);
  } else if (host != nullptr) {
    std::memcpy(to, host, size);
  } else {
    read_across_regions(address, static_cast<std::byte*>(to), size);
  }
}

}  // namespace vgpu::shader
