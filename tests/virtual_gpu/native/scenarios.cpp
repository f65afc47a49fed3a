// Usage: scenarios FOLDER NAME
#include <csignal>
#include <map>
#include <string>

#include "rig.h"

namespace vgpu {

shader::Outcome shader::run(const Dispatch&, const Host& host) {
  return test::kernel(host.memory, host.stop);
}

namespace test {
namespace {

using Kind = shader::Outcome::Kind;

constexpr std::array<u64, 8> kDispatch{2 | 1 << 16, 0, 0, 0, /*kernel=*/256};
constexpr u64 kBarrierAnd = 3;
constexpr u64 kBarrierOr = 5;
constexpr u64 kBarrierValue = 2 << 16;
constexpr u32 kPollUntilEqual = 8 | 3U << 28 | 1U << 31;
constexpr u64 kDeviceAddress = 1ULL << 32;

shader::Outcome outcome(Kind kind) { return {kind, 0, false, "detail"}; }

void blocked_queues_wait_for_each_other(const Config& config) {
  Rig rig(config);
  TestQueue compute(rig, kfd::kAqlQueue), copy(rig, kfd::kSdmaQueue), other(rig, kfd::kAqlQueue);
  const u32 event = rig.event(kfd::kSignalEvent);
  const u64 first = rig.signal(1), second = rig.signal(1), done = rig.signal(1, event), met = rig.signal(0);
  compute.aql({kBarrierAnd, met, second, 0, 0, 0, 0, done});
  copy.sdma({kPollUntilEqual, low(first + 8), high(first), 0, ~0U, 0xFFF << 16});
  copy.sdma({10 | 47U << 25, low(second + 8), high(second), ~0U, ~0U, 0, 0, 0});
  other.aql({kBarrierOr, first, met, 0, 0, 0, 0, 0});
  CHECK(other.drains() && !compute.is_drained() && !copy.is_drained());
  other.aql({kBarrierAnd, 0, 0, 0, 0, 0, 0, first});
  rig.wait(event);
  CHECK(load(done + 8) == 0 && load(done + 32) != 0 && load(done + 32) <= load(done + 40));
}

void a_barrier_waits_for_a_masked_value(const Config& config) {
  Rig rig(config);
  TestQueue waiting(rig, kfd::kAqlQueue), other(rig, kfd::kAqlQueue);
  const u64 signal = rig.signal(0x104);
  waiting.aql({kBarrierValue, signal, 5, 0xFF, 3, 0, 0, 0});
  other.aql({kBarrierValue, signal, 5, 0xFF, 2, 0, 0, 0});
  CHECK(other.drains() && !waiting.is_drained());
  store<u64>(signal + 8, 5);
  CHECK(waiting.drains());
}

void fills_and_rectangles_wrap_the_ring(const Config& config) {
  Rig rig(config);
  TestQueue queue(rig, kfd::kSdmaQueue);
  const u64 from = rig.pinned(), to = rig.pinned();
  for (u32 round = 1; round < 200; ++round) {
    queue.sdma({11 | 2U << 30, low(from), high(from), round, 60});
    // Two rows of two words, from a pitch of 4 words to column 1 of a pitch of 8.
    queue.sdma({0x401 | 2U << 29, low(from), high(from), 0, 3 << 13, 0, low(to), high(to), 1, 7 << 13, 0,
                1 | 1 << 16, 0});
    CHECK(queue.drains() && load<u32>(from + 60) == round && load<u32>(from + 64) == 0);
    for (u64 word = 0; word < 24; ++word) {
      CHECK(load<u32>(to + word * 4) == (word == 1 || word == 2 || word == 9 || word == 10 ? round : 0));
    }
  }
}

void an_endless_kernel_stalls_nothing_and_can_be_stopped(const Config& config) {
  Rig rig(config);
  std::atomic<int> running = 0;
  kernel = [&](shader::Memory&, const std::atomic<bool>& stop) {
    for (++running; !stop;) usleep(100);
    --running;
    return outcome(Kind::kStopped);
  };
  TestQueue first(rig, kfd::kAqlQueue), second(rig, kfd::kAqlQueue), copy(rig, kfd::kSdmaQueue);
  first.aql(kDispatch);
  second.aql(kDispatch);
  CHECK(eventually([&] { return running == 2; }));
  copy.sdma({0});
  CHECK(copy.drains());
  rig.call(0x03, kfd::QueueId{first.id, 0});
  CHECK(running == 1);
  rig.call(0x03, kfd::QueueId{second.id, 0});
}

void unmapping_under_a_kernel_is_a_memory_fault(const Config& config) {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  action.sa_sigaction = [](int, siginfo_t* signal, void*) {
    Access::recover(*signal);
    std::abort();
  };
  sigaction(SIGSEGV, &action, nullptr);
  Rig rig(config);
  std::atomic<bool> reading = false, unmapped = false;
  kernel = [&](shader::Memory& memory, const std::atomic<bool>&) {
    const volatile std::byte* host = memory.find(kDeviceAddress)->host;
    for (reading = true; !unmapped;) usleep(100);
    return outcome(host[kPageSize] == std::byte{0} ? Kind::kFinished : Kind::kStopped);
  };
  const u32 event = rig.event(kfd::kMemoryEvent);
  const u64 handle = rig.allocate(kDeviceAddress, 2 * kPageSize, kfd::kVram);
  TestQueue queue(rig, kfd::kAqlQueue);
  queue.aql(kDispatch);
  CHECK(eventually([&] { return reading.load(); }));
  rig.release(handle);
  CHECK(BufferStore(config).used(0, Domain::kVram) == 0);
  unmapped = true;
  CHECK(rig.wait(event).memory.address == kDeviceAddress + kPageSize);
}

void a_trap_reaches_the_queues_error_signal(const Config& config) {
  Rig rig(config);
  kernel = [](shader::Memory&, const std::atomic<bool>&) { return outcome(Kind::kTrap); };
  TestQueue queue(rig, kfd::kAqlQueue);
  const u32 event = rig.event(kfd::kSignalEvent);
  const u64 error = rig.pinned();
  *user_pointer<kfd::SaveAreaHeader>(queue.save_area) = {{}, error, event, 0};
  queue.aql(kDispatch);
  rig.wait(event);
  CHECK(load(error) == kfd::kWaveTrap && !queue.is_drained());
}

void threads_share_the_driver(const Config& config) {
  Rig rig(config);
  kernel = [](shader::Memory&, const std::atomic<bool>&) { return outcome(Kind::kFinished); };
  const auto work = [&](u64 address) {
    for (int round = 0; round < 40; ++round) {
      const u64 handle = rig.allocate(address, kPageSize, kfd::kVram);
      const kfd::ShareHandle words = rig.call(0x81, kfd::IpcExport{handle, {}, rig.gpu_id, 0}).share_handle;
      const auto imported = rig.call(0x80, kfd::IpcImport{0, 0, 0, words, rig.gpu_id, 0});
      void* mapped =
          rig.process.render_mmap({nullptr, kPageSize, PROT_READ, MAP_SHARED, imported.mmap_offset});
      const u32 event = rig.event(kfd::kSignalEvent);
      TestQueue compute(rig, kfd::kAqlQueue), copy(rig, kfd::kSdmaQueue);
      compute.aql(kDispatch);
      copy.sdma({5, low(address), high(address), high(address), 6, event});
      rig.wait(event);
      CHECK(load<u32>(address_of(mapped)) == high(address) && compute.drains());
      for (const u32 id : {compute.id, copy.id}) rig.call(0x03, kfd::QueueId{id, 0});
      rig.call(0x09, kfd::EventId{event, 0});
      rig.call(0x17, kfd::Free{imported.handle});
      rig.release(handle);
      rig.process.unmapped(mapped, kPageSize);
    }
  };
  std::vector<std::thread> threads;
  for (u64 index = 1; index <= 4; ++index) threads.emplace_back(work, index * kDeviceAddress);
  for (std::thread& thread : threads) thread.join();
  CHECK(BufferStore(config).used(0, Domain::kVram) == 0);
}

// A buffer moves back and forth between a dma-buf and a hold while another user of the folder sweeps.
void a_sweep_never_takes_a_live_buffer(const Config& config) {
  BufferStore store(config), observer(config);
  BufferRef buffer = store.create({.size = kPageSize});
  std::atomic<bool> done = false;
  std::thread sweeper([&] {
    while (!done) observer.used(0, Domain::kVram);
  });
  for (int round = 0; round < 3000; ++round) {
    const Descriptor dmabuf(store.export_dmabuf(*buffer, true));
    buffer.reset();
    buffer = store.import_dmabuf(dmabuf.get());
  }
  done = true;
  sweeper.join();
  CHECK(observer.used(0, Domain::kVram) == kPageSize);
}

}  // namespace
}  // namespace test
}  // namespace vgpu

#define SCENARIO(name) {#name, vgpu::test::name}

int main(int count, char** arguments) {
  const std::map<std::string, void (*)(const vgpu::Config&)> scenarios{
      SCENARIO(blocked_queues_wait_for_each_other),
      SCENARIO(a_barrier_waits_for_a_masked_value),
      SCENARIO(fills_and_rectangles_wrap_the_ring),
      SCENARIO(an_endless_kernel_stalls_nothing_and_can_be_stopped),
      SCENARIO(unmapping_under_a_kernel_is_a_memory_fault),
      SCENARIO(a_trap_reaches_the_queues_error_signal),
      SCENARIO(threads_share_the_driver),
      SCENARIO(a_sweep_never_takes_a_live_buffer),
      SCENARIO(fuzz_packets),
  };
  CHECK(count == 3);
  scenarios.at(arguments[2])(vgpu::Config::read(arguments[1]));
}
