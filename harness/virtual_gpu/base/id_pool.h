// Hands out the lowest free number, as the kernel's IDR does. Stale handles therefore alias as they do there.
#pragma once

#include <cstdint>
#include <set>

namespace vgpu {

class IdPool {
 public:
  explicit IdPool(std::uint32_t first) : next_(first) {}

  std::uint32_t peek() const { return returned_.empty() ? next_ : *returned_.begin(); }
  std::uint32_t take() { return returned_.empty() ? next_++ : returned_.extract(returned_.begin()).value(); }
  void give_back(std::uint32_t id) { returned_.insert(id); }

 private:
  std::uint32_t next_;
  std::set<std::uint32_t> returned_;
};

}  // namespace vgpu
