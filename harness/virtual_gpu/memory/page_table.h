// One GPU's address space in this process. It is independent of the CPU's, as on hardware.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "memory/store.h"

namespace vgpu {

// Host memory through which the GPU reaches a buffer, or the process's own pages.
class View {
 public:
  View(BufferStore& store, BufferRef buffer, std::uint64_t offset, std::uint64_t size);
  View(std::uint64_t user_address, std::uint64_t size);
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View();

  std::byte* host() const { return host_; }
  std::uint64_t size() const { return size_; }
  bool is_file() const { return is_file_; }

  // Lets go of the buffer but keeps the addresses, so that a queue that still uses them faults.
  void revoke();

 private:
  BufferRef buffer_;
  std::byte* host_;
  std::uint64_t size_;
  bool is_file_;
};

struct Mapping {
  std::uint64_t address = 0;
  std::shared_ptr<View> view;
  bool writable = false;
  bool executable = false;
  bool readable = true;
};

class PageTable {
 public:
  static constexpr std::uint64_t kAddressLimit = 1ULL << 47;

  // False if it overlaps another mapping.
  bool map(Mapping mapping);
  // Removes the mapping that starts at `address`.
  void unmap(std::uint64_t address);
  // The view is null if nothing is mapped there.
  Mapping find(std::uint64_t address) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::uint64_t, Mapping> by_end_;
};

}  // namespace vgpu
