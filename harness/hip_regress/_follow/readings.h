// Decides when a call waits for the watcher to read VRAM use.
//
// A leak is told from the runtime's own needs by readings between which memory is only given back.
#pragma once
#include "journal.h"

namespace {
namespace readings {

constexpr uint64_t kLargeBuffer = 32 << 20, kLargeAllocation = 64 << 20;
constexpr uint64_t kShortBacklog = 4 << 10;  // bytes, which the watcher reads in a few milliseconds
// Each of the two budgets of time starts with a grace, and grows by a share of the time that passes.
constexpr uint64_t kGraceNs = 500'000'000, kShare = 100;
// A large free is not to blame for the backlog that it waits behind.
constexpr uint64_t kMostChargedToLargeNs = 50'000'000;

bool pause_within(uint64_t& waited_ns, uint64_t most_charged_ns) {
  const uint64_t start = now_ns();
  if (load(waited_ns) > kGraceNs + (start - board->start_ns) / kShare) return false;
  pause_for_watcher();
  const uint64_t spent = now_ns() - start;
  add(waited_ns, spent < most_charged_ns ? spent : most_charged_ns);
  return true;
}

// The watcher reads the journal first, so a pause behind a backlog is long.
void ask(Function& function, bool may_be_large = false) {
  const bool is_allowed = load(function.pauses) > 0;
  if (is_allowed && backlog() <= kShortBacklog) {
    add(function.pauses, -1);
    pause_for_watcher();
  } else if (may_be_large && pause_within(board->waited_for_large_ns, kMostChargedToLargeNs)) {
    return;
  } else if (is_allowed && pause_within(board->waited_behind_ns, ~0ULL)) {
    add(function.pauses, -1);
  }
}

uint64_t& slot_of(uint64_t buffer) {
  return process->small_buffers[mix(0, buffer) % (sizeof process->small_buffers / sizeof buffer)];
}

void before(Function& function, uint32_t roles, const uint64_t* words) {
  if (roles & kGivesBack) {
    const bool may_be_large = !(roles & kSettlesPool) && slot_of(words[0]) != words[0];
    if (load(board->took) || !load(board->gave)) ask(function, may_be_large);
    if (!load(board->took)) store(board->gave, 1);
  } else if (!(roles & kQuiet) && load(board->gave)) {
    pause_for_watcher();
  } else if (roles & kMeasuredAlone) {
    ask(function);
  } else if (roles & kAllocates && words[1] >= kLargeAllocation && load(board->took)) {
    ask(function);  // if it fails, it must give back what it took
  }
}

// `result` is what an allocation has given.
void after(uint32_t roles, const uint64_t* words, bool failed, uint64_t result) {
  if (roles & kAllocates && failed) {
    if (!load(board->took)) store(board->gave, 1);
  } else if (!(roles & (kQuiet | kGivesBack)) && !load(board->took)) {
    store(board->took, 1);
  }
  if (result) slot_of(result) = words[1] < kLargeBuffer ? result : 0;
}

}  // namespace readings
}  // namespace
