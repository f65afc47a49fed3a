// If the watcher asks for it, keeps a new buffer off the addresses that the process has freed lately.
//
// A use after a free cannot be told from a use of a new buffer at the same address, nor from the end of the
// buffer before it. So each buffer also gets a gap after it. The calls that this makes are not in the journal.
#pragma once
#include "journal.h"

namespace {
namespace reuse {

constexpr uint32_t kRemembered = 64, kMostAttempts = 8;
constexpr uint64_t kGap = 256, kLargest = uint64_t{1} << 48;

enum Step : uint8_t {
  kNone,
  kAllocates,
  kAllocatesInOrder,
  kAllocatesFromPool,
  kFrees,
  kFreesInOrder,
  kResets
};

Step step_of(const char* name) {
  if (same(name, "hipMalloc")) return kAllocates;
  if (same(name, "hipMallocAsync")) return kAllocatesInOrder;
  if (same(name, "hipMallocFromPoolAsync")) return kAllocatesFromPool;
  if (same(name, "hipFree")) return kFrees;
  if (same(name, "hipFreeAsync")) return kFreesInOrder;
  return same(name, "hipDeviceReset") || same(name, "hipDevicePrimaryCtxReset") ? kResets : kNone;
}

uint64_t with_gap(Step step, uint64_t size) {
  return step <= kAllocatesFromPool && size && size < kLargest ? size + kGap : size;
}

struct Hip {
  int (*free)(uint64_t buffer);
  int (*free_in_order)(uint64_t buffer, uint64_t stream);
  int (*is_capturing)(uint64_t stream, int* status);
  int (*forget_error)();
} hip;

void note_function(const char* name, uint64_t address) {
  if (same(name, "hipFree")) hip.free = (decltype(hip.free))address;
  if (same(name, "hipFreeAsync")) hip.free_in_order = (decltype(hip.free_in_order))address;
  if (same(name, "hipStreamIsCapturing")) hip.is_capturing = (decltype(hip.is_capturing))address;
  if (same(name, "hipGetLastError")) hip.forget_error = (decltype(hip.forget_error))address;
}

struct {
  uint32_t pid;  // what a forked child finds here is not its own
  uint64_t frees, freed[kRemembered];
  // hipFree waits for the whole device, perhaps for ever, so these stay until the program calls it itself.
  uint64_t unwanted[kRemembered];
} lately;

// How many frees ago an address in that memory was freed.
uint32_t age_of(uint64_t buffer, uint64_t size) {
  uint32_t age = 0;
  for (const uint64_t frees = load(lately.frees); age < kRemembered; ++age)
    if (lately.freed[(frees - age) % kRemembered] - buffer < size) break;
  return age;
}

// All of them, or only the one at that address.
bool free_unwanted(uint64_t only = 0) {
  bool has_freed = false;
  for (uint64_t& slot : lately.unwanted) {
    const uint64_t buffer = load(slot);
    if (buffer && (!only || buffer == only) && __sync_bool_compare_and_swap(&slot, buffer, 0))
      hip.free(buffer), has_freed = true;
  }
  return has_freed;
}

uint64_t* room_for_unwanted() {
  for (uint64_t& slot : lately.unwanted)
    if (!load(slot)) return &slot;
  return nullptr;
}

// If every attempt gives a used address, the program gets the one that was freed longest ago.
template <class Call>
void allocate_again(Step step, const uint64_t* words, Call call) {
  uint64_t& result = *(uint64_t*)words[0];
  const uint64_t size = words[1], stream = words[step == kAllocatesInOrder ? 2 : 3];
  uint64_t buffers[kMostAttempts] = {result}, best = result;
  uint32_t count = 1;
  int capture = 0;
  if (!result || age_of(result, size) == kRemembered) return;
  if (step == kAllocates ? !room_for_unwanted() : hip.is_capturing(stream, &capture) || capture) return;
  while (count < kMostAttempts && age_of(best, size) < kRemembered) {
    if (int32_t(call()) != 0) {
      hip.forget_error();
      break;
    }
    buffers[count++] = result;
    if (age_of(result, size) > age_of(best, size)) best = result;
  }
  result = best;
  while (count--) {
    if (buffers[count] == best) continue;
    if (step != kAllocates) {
      hip.free_in_order(buffers[count], stream);
      continue;
    }
    uint64_t* slot = room_for_unwanted();
    if (!slot || !__sync_bool_compare_and_swap(slot, 0, buffers[count])) hip.free(buffers[count]);
  }
}

template <class Call>
uint64_t around(Step step, const uint64_t* words, Call call) {
  if (lately.pid != process->pid) {
    for (uint64_t& buffer : lately.unwanted) buffer = 0;
    lately.pid = process->pid;
  }
  if (step == kFrees || step == kResets) free_unwanted();
  if (step == kFreesInOrder && words[0]) free_unwanted(words[0]);
  uint64_t code = call();
  const bool allocates = step <= kAllocatesFromPool;
  if (allocates && int32_t(code) != 0 && free_unwanted()) hip.forget_error(), code = call();
  if (int32_t(code) != 0 || step == kResets || !words[0]) return code;
  allocates ? allocate_again(step, words, call)
            : void(lately.freed[add(lately.frees, 1) % kRemembered] = words[0]);
  return code;
}

}  // namespace reuse
}  // namespace
