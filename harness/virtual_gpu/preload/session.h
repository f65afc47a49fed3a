// What the replaced libc functions share: the GPUs in the environment, and this process's driver.
#pragma once

#include <dlfcn.h>
#include <sys/types.h>

#include <cerrno>
#include <exception>
#include <optional>

#include "base/config.h"
#include "base/errors.h"

// Defines a replacement under libc's name. Our own name for it avoids libc's inline and 64-bit variants.
#define VGPU_REPLACE(result, name, parameters)                                            \
  extern "C" [[gnu::visibility("default")]] result vgpu_##name parameters __asm__(#name); \
  result vgpu_##name parameters

// The function that the enclosing replacement stands in front of.
#define VGPU_NEXT(name)                                                                   \
  ([] {                                                                                   \
    static void* found = nullptr;                                                         \
    return reinterpret_cast<decltype(&vgpu_##name)>(::vgpu::preload::next(found, #name)); \
  }())

namespace vgpu::preload {

// No lock guards the lookup: a fork must not leave one held, and two lookups find the same.
inline void* next(void*& cache, const char* name) {
  void* found = __atomic_load_n(&cache, __ATOMIC_RELAXED);
  if (found == nullptr) {
    found = dlsym(RTLD_NEXT, name);
    __atomic_store_n(&cache, found, __ATOMIC_RELAXED);
  }
  return found;
}

// As in libc, six arguments are passed on, however many the caller gave.
extern "C" [[gnu::visibility("default")]] long vgpu_syscall(long, long, long, long, long, long,
                                                            long) __asm__("syscall");

// Null unless the environment names a GPU's folder.
const Config* config();

// Which of our device files an inode is.
struct Node {
  bool is_kfd;
  unsigned gpu;
};
std::optional<Node> node_of(dev_t device, ino_t inode);
// As programs know it.
std::string path_of(Node node);

// A bit of a render node's file position, where other processes can see it: KFD uses this address space.
constexpr std::uint64_t kAcquiredByKfd = 1;

// Marks our own code on one of the program's threads: its calls to libc pass straight through.
class InDriver {
 public:
  InDriver();
  InDriver(const InDriver&) = delete;
  ~InDriver();
  static bool now();

 private:
  bool was_;
};

// Runs `work`, and turns a failure into errno and `failed`.
template <typename Result, typename Work>
Result as_system_call(Result failed, Work work) {
  int error = errno;
  Result result = failed;
  try {
    const InDriver in_driver;
    result = work();
  } catch (const Refusal& refusal) {
    error = refusal.error;
  } catch (const std::exception& failure) {
    report_fault(config()->folder.c_str(), failure.what());
    error = EIO;
  }
  errno = error;
  return result;
}

// Puts our handler for crashes in front of the program's.
void watch_for_crashes();

}  // namespace vgpu::preload
