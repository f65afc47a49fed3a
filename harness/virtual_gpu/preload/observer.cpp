// What hip_regress calls, through ctypes, to watch the GPUs from outside their processes.
// Each returns a negative number after a failure, and leaves its text in `error`.
#include <algorithm>
#include <cstdio>
#include <exception>

#include "memory/store.h"

namespace {

constexpr std::size_t kErrorSize = 1024;

template <typename Question>
std::int64_t ask(const char* folder, char* error, Question question) {
  try {
    const vgpu::Config config = vgpu::Config::read(folder);
    vgpu::BufferStore store(config);
    return static_cast<std::int64_t>(question(store));
  } catch (const std::exception& failure) {
    std::snprintf(error, kErrorSize, "%s", failure.what());
    return -1;
  }
}

}  // namespace

// Also gives back the pages of buffers whose last holder has died.
extern "C" [[gnu::visibility("default")]] std::int64_t vgpu_vram_used(const char* folder, char* error,
                                                                      unsigned gpu) {
  return ask(folder, error, [&](vgpu::BufferStore& store) { return store.used(gpu, vgpu::Domain::kVram); });
}

// Returns how many it stored.
extern "C" [[gnu::visibility("default")]] std::int64_t vgpu_processes(const char* folder, char* error,
                                                                      int* pids, unsigned capacity) {
  return ask(folder, error, [&](vgpu::BufferStore& store) {
    const std::vector<int> found = store.other_processes();
    return std::copy_n(found.begin(), std::min<std::size_t>(found.size(), capacity), pids) - pids;
  });
}
