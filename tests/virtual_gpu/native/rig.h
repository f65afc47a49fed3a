// Drives the driver's parts directly, without the preload, so that sanitizers can watch them.
#pragma once

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <initializer_list>
#include <thread>

#include "driver/process.h"

#define CHECK(condition)                                                   \
  do {                                                                     \
    if (!(condition)) {                                                    \
      std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      std::_Exit(1);                                                       \
    }                                                                      \
  } while (false)

namespace vgpu::test {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

// Stands in for the interpreter, which has its own tests.
inline std::function<shader::Outcome(shader::Memory&, const std::atomic<bool>& stop)> kernel;

constexpr u32 low(u64 value) { return static_cast<u32>(value); }
constexpr u32 high(u64 value) { return static_cast<u32>(value >> 32); }

template <typename T = u64>
T load(u64 address) {
  return __atomic_load_n(user_pointer<T>(address), __ATOMIC_SEQ_CST);
}

template <typename T = u64>
void store(u64 address, T value) {
  __atomic_store_n(user_pointer<T>(address), value, __ATOMIC_SEQ_CST);
}

inline bool eventually(const std::function<bool()>& condition) {
  const u64 deadline = now_ns() + 30 * kNanosecondsPerSecond;
  while (!condition() && now_ns() < deadline) usleep(100);
  return condition();
}

inline u64 pages(u64 size) {
  return address_of(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

class Rig {
 public:
  explicit Rig(const Config& config)
      : gpu_id(config.cards[0].gpu_id), process(config, [](int) { return RenderFile{0, 1}; }) {
    call(0x15, kfd::AcquireVm{0, gpu_id});
    call(0x25, kfd::RuntimeEnable{0, kfd::kEnable, 0});
  }

  template <typename Arguments>
  Arguments call(unsigned number, Arguments arguments) {
    process.kfd_ioctl(Request(_IOWR('K', number, Arguments), &arguments));
    return arguments;
  }

  u64 allocate(u64 address, u64 size, u32 kind) {
    const u64 handle =
        call(0x16, kfd::Allocate{address, size, 0, address, gpu_id, kind | kfd::kWritable}).handle;
    call(0x18, kfd::MapMemory{handle, address_of(&gpu_id), 1, 0});
    return handle;
  }

  void release(u64 handle) {
    call(0x19, kfd::MapMemory{handle, address_of(&gpu_id), 1, 0});
    call(0x17, kfd::Free{handle});
  }

  u64 pinned(u64 size = kPageSize) {
    const u64 address = pages(size);
    allocate(address, size, kfd::kUserptr);
    return address;
  }

  u32 event(u32 type) { return call(0x08, kfd::CreateEvent{0, 0, type, 1, 0, 0, 0}).event_id; }

  kfd::EventPayload wait(u32 event_id) {
    kfd::EventData data{};
    data.event_id = event_id;
    CHECK(call(0x0C, kfd::WaitEvents{address_of(&data), 1, 1, 30'000, 0}).result == kfd::kWaitComplete);
    return data.payload;
  }

  // An amd_signal_t. Its value is at 8.
  u64 signal(u64 value, u32 event_id = 0) {
    const u64 address = pinned();
    store(address + 8, value);
    store(address + 16, event_id != 0 ? address + 64 : 0);
    store(address + 24, event_id);
    return address;
  }

  const u32 gpu_id;
  Process process;
};

class TestQueue {
 public:
  TestQueue(Rig& rig, u32 type) : save_area(rig.pinned()), ring_(rig.pinned(2 * kPageSize)) {
    const auto created =
        rig.call(0x02, kfd::CreateQueue{ring_, write_pointer(), write_pointer() + 8, 0, kPageSize, rig.gpu_id,
                                        type, 100, 0, 0, 0, 0, save_area, 0, 0});
    id = created.queue_id;
    const u64 slot = created.doorbell_offset % kfd::kDoorbellBytes;
    const MmapCall page{nullptr, kfd::kDoorbellBytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                        created.doorbell_offset};
    doorbell_ = address_of(rig.process.kfd_mmap(page)) + slot;
  }

  void sdma(std::initializer_list<u32> words) {
    for (const u32 word : words) store(ring_ + std::exchange(written_, written_ + 4) % kPageSize, word);
    ring();
  }

  // The packet as eight 64-bit words.
  void aql(std::array<u64, 8> words) {
    const u64 slot = ring_ + written_++ * 64 % kPageSize;
    for (u64 index = 0; index < words.size(); ++index) store(slot + index * 8, words[index]);
    ring();
  }

  bool is_drained() const { return load(write_pointer() + 8) == written_; }
  bool drains() const {
    return eventually([&] { return is_drained(); });
  }

  u32 id = 0;
  const u64 save_area;

 private:
  u64 write_pointer() const { return ring_ + kPageSize; }
  void ring() {
    store(write_pointer(), written_);
    store(doorbell_, written_);
  }

  u64 ring_;
  u64 doorbell_ = 0;
  u64 written_ = 0;
};

void fuzz_packets(const Config& config);

}  // namespace vgpu::test
