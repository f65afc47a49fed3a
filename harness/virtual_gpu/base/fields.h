// The rule for every packet, descriptor and instruction: a set bit that nobody has read is refused.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "base/errors.h"

namespace vgpu {

// Whoever decodes it takes each field that is implemented, ignores each that has no effect here, and calls
// `finish` before acting on any.
template <std::size_t Words>
class Fields {
 public:
  using Array = std::array<std::uint32_t, Words>;

  explicit Fields(const Array& words) : words_(words) {}

  std::uint32_t take(std::size_t word, unsigned first = 0, unsigned width = 32) {
    const auto mask = static_cast<std::uint32_t>((1ULL << width) - 1);
    known_.at(word) |= mask << first;
    return words_.at(word) >> first & mask;
  }
  bool flag(std::size_t word, unsigned bit) { return take(word, bit, 1) != 0; }

  // Two words. An address must be a multiple of `alignment`: the bits below that are left unread.
  std::uint64_t pair(std::size_t word, std::uint32_t alignment = 1) {
    const auto first = static_cast<unsigned>(std::countr_zero(alignment));
    return std::uint64_t{take(word + 1)} << 32 | take(word, first, 32 - first) << first;
  }

  // The last argument is for the reader of the source: the field's name, and why it has no effect.
  void ignore(std::size_t word, unsigned first, unsigned width, std::string_view) {
    take(word, first, width);
  }

  void finish(std::string_view owner) const {
    for (std::size_t word = 0; word < Words; ++word) {
      const std::uint32_t unknown = words_[word] & ~known_[word];
      if (unknown != 0) [[unlikely]]
        unimplemented(format("bit %d of word %zu of ", std::countr_zero(unknown), word).append(owner));
    }
  }

 private:
  Array words_;
  Array known_{};
};

// The same rule for the flags of an ioctl.
inline void allow_only(std::uint64_t flags, std::uint64_t known, std::string_view owner) {
  if ((flags & ~known) != 0)
    unimplemented(format("bit %d of ", std::countr_zero(flags & ~known)).append(owner));
}

}  // namespace vgpu
