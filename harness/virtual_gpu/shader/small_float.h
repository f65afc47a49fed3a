// The floating-point formats of eight bits or fewer, and bf16.
#pragma once

#include "shader/lanes.h"

namespace vgpu::shader {

struct SmallFloat {
  // Which codes are not finite numbers.
  enum class Specials : u8 {
    kNone,
    kNegativeZeroIsNan,
    kAllOnesIsNan,
    kIeee,  // the largest exponent holds the infinities and the NaNs
  };

  u32 exponent_bits;
  u32 fraction_bits;
  i32 bias;
  Specials specials;

  [[nodiscard]] constexpr u32 sign_bit() const { return 1U << (exponent_bits + fraction_bits); }

  // Reads only the low bits of the word.
  [[nodiscard]] float widen(u32 word) const;
  // Rounds to nearest even. What is too large becomes infinity or, if there is none, NaN.
  [[nodiscard]] u32 narrow(float value) const;
};

// gfx942 has AMD's own fp8 and bf8, and gfx950 has those of the Open Compute Project.
inline constexpr SmallFloat kAmdFp8{4, 3, 8, SmallFloat::Specials::kNegativeZeroIsNan};
inline constexpr SmallFloat kAmdBf8{5, 2, 16, SmallFloat::Specials::kNegativeZeroIsNan};
inline constexpr SmallFloat kOpenFp8{4, 3, 7, SmallFloat::Specials::kAllOnesIsNan};
inline constexpr SmallFloat kOpenBf8{5, 2, 15, SmallFloat::Specials::kIeee};
inline constexpr SmallFloat kOpenFp6{2, 3, 1, SmallFloat::Specials::kNone};
inline constexpr SmallFloat kOpenBf6{3, 2, 3, SmallFloat::Specials::kNone};
inline constexpr SmallFloat kOpenFp4{2, 1, 1, SmallFloat::Specials::kNone};

// A bf16 is the upper half of an f32.
inline float from_bf16(u32 word) { return reinterpret<float>(word << 16); }

// Rounds to nearest even.
inline u16 to_bf16(float value) {
  constexpr u32 kQuiet = 0x40;
  const u32 word = reinterpret<u32>(value);
  return u16(__builtin_isnan(value) ? word >> 16 | kQuiet : (word + 0x7fff + bits(word, 16, 16)) >> 16);
}

}  // namespace vgpu::shader
