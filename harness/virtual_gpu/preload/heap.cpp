// A heap of our own behind operator new, private to this library.
//
// The real driver keeps nothing on the program's heap. If we did, a use-after-free in the runtime could land
// in our state, and its crash would pass for ours.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <new>

#include "preload/session.h"

namespace {

using vgpu::preload::vgpu_syscall;

// Blocks are powers of two. Small ones are cut from slabs, and all but the largest are kept for reuse.
constexpr std::size_t kSlabSize = 64 << 10;
constexpr std::size_t kLargestKept = 4 << 20;

// Sits just below the address that the caller gets.
struct Header {
  std::byte* block;
  std::size_t size;
};

struct FreeBlock {
  FreeBlock* next;
};

std::mutex mutex;
std::array<FreeBlock*, 64> free_blocks;

FreeBlock*& free_list(std::size_t size) {
  return free_blocks.at(static_cast<std::size_t>(std::countr_zero(size)));
}

void keep(std::byte* block, std::size_t size) { free_list(size) = new (block) FreeBlock{free_list(size)}; }

// By libc's own system call, because our mmap and munmap allocate.
std::byte* map_pages(std::size_t size) {
  const long address = VGPU_NEXT(syscall)(SYS_mmap, 0, static_cast<long>(size), PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == -1) throw std::bad_alloc();
  return vgpu::user_pointer<std::byte>(static_cast<std::uint64_t>(address));
}

std::byte* take(std::size_t size) {
  const std::lock_guard lock(mutex);
  if (FreeBlock* block = free_list(size)) {
    free_list(size) = block->next;
    return reinterpret_cast<std::byte*>(block);
  }
  std::byte* slab = map_pages(std::max(size, kSlabSize));
  for (std::size_t offset = size; offset < kSlabSize; offset += size) keep(slab + offset, size);
  return slab;
}

void* allocate(std::size_t wanted, std::size_t alignment) {
  if (wanted >= std::size_t{1} << 62 || alignment > vgpu::kPageSize) throw std::bad_alloc();
  const std::size_t offset = std::max(alignment, sizeof(Header));
  const std::size_t size = std::bit_ceil(offset + std::max<std::size_t>(wanted, 1));
  std::byte* block = take(size);
  return new (block + offset - sizeof(Header)) Header{block, size} + 1;
}

void release(void* pointer) {
  if (pointer == nullptr) return;
  const Header header = static_cast<Header*>(pointer)[-1];
  if (header.size > kLargestKept) {
    const auto address = static_cast<long>(vgpu::address_of(header.block));
    VGPU_NEXT(syscall)(SYS_munmap, address, static_cast<long>(header.size), 0, 0, 0, 0);
    return;
  }
  const std::lock_guard lock(mutex);
  keep(header.block, header.size);
}

[[gnu::constructor]] void hold_the_heap_across_forks() {
  const auto unlock = [] { mutex.unlock(); };
  pthread_atfork([] { mutex.lock(); }, unlock, unlock);
}

}  // namespace

// The C++ library's array and nothrow forms call these.
void* operator new(std::size_t size) { return allocate(size, 1); }
void* operator new(std::size_t size, std::align_val_t unit) {
  return allocate(size, static_cast<std::size_t>(unit));
}
void operator delete(void* pointer) noexcept { release(pointer); }
void operator delete(void* pointer, std::size_t) noexcept { release(pointer); }
void operator delete(void* pointer, std::align_val_t) noexcept { release(pointer); }
void operator delete(void* pointer, std::size_t, std::align_val_t) noexcept { release(pointer); }
