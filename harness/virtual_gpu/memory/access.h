// A queue's access to memory during one packet. Whatever the process does meanwhile, a bad access is a GPU
// fault and never a crash.
#pragma once

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "memory/page_table.h"
#include "shader/dispatch.h"

namespace vgpu {

struct MemoryFault {
  std::uint64_t address;
  bool read_only;
};

class Access final : public shader::Memory {
 public:
  explicit Access(const PageTable& table) : table_(table) {}

  // Runs `work`, and throws MemoryFault if it touches pages that were taken away. In that case the
  // destructors of its locals do not run, so they must hold no lock.
  void guard(const std::function<void()>& work);
  // For the handler of SIGSEGV and SIGBUS. Returns only if the signal is not about a guarded access.
  static void recover(const siginfo_t& signal);

  std::optional<shader::Region> find(std::uint64_t address) override;

  // These throw MemoryFault.
  void read(std::uint64_t address, void* out, std::uint64_t size);
  void copy(std::uint64_t to, std::uint64_t from, std::uint64_t size);
  void fill(std::uint64_t to, std::uint32_t pattern, std::uint64_t size);

  template <typename T>
  T load(std::uint64_t address) {
    return __atomic_load_n(word<T>(address, false), __ATOMIC_SEQ_CST);
  }
  template <typename T>
  void store(std::uint64_t address, T value) {
    __atomic_store_n(word<T>(address, true), value, __ATOMIC_SEQ_CST);
  }
  void add(std::uint64_t address, std::uint64_t value) {
    __atomic_fetch_add(word<std::uint64_t>(address, true), value, __ATOMIC_SEQ_CST);
  }

 private:
  // As much of the range as one mapping holds.
  std::span<std::byte> span(std::uint64_t address, std::uint64_t size, bool writing);

  // The hardware ignores an address's low bits.
  template <typename T>
  T* word(std::uint64_t address, bool writing) {
    return reinterpret_cast<T*>(span(address / sizeof(T) * sizeof(T), sizeof(T), writing).data());
  }

  const PageTable& table_;
  std::vector<Mapping> pinned_;
  sigjmp_buf escape_{};
  std::uint64_t fault_address_ = 0;
};

}  // namespace vgpu
