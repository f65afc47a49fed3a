// The rule for every request, packet, descriptor and instruction: a set bit that nobody has read is refused.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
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
  void ignore_words(std::size_t first, std::size_t count, std::string_view) {
    while (count-- > 0) take(first++);
  }

  // Names the first bit that is set and unread. Empty if there is none.
  std::string unread() const {
    for (std::size_t word = 0; word < Words; ++word) {
      if (const std::uint32_t bits = words_[word] & ~known_[word]; bits != 0) [[unlikely]]
        return "bit " + std::to_string(std::countr_zero(bits)) + " of word " + std::to_string(word);
    }
    return {};
  }

  void finish(const char* owner) const {
    if (const std::string place = unread(); !place.empty()) unimplemented(place + " of " + owner);
  }

 private:
  Array words_;
  Array known_{};
};

// The same rule for one argument of an ioctl.
inline void allow_only(std::uint64_t value, std::uint64_t known, const char* owner) {
  if ((value & ~known) != 0) unimplemented(format("bit %d of %s", std::countr_zero(value & ~known), owner));
}

constexpr std::string_view kNoCaches = "a cache's policy, scope or flush: there are no caches";
constexpr std::string_view kOnlyTiming = "an interval or a priority: it changes only the timing";

}  // namespace vgpu
