#include "shader/small_float.h"

#include <algorithm>
#include <cmath>

namespace vgpu::shader {
namespace {

using Specials = SmallFloat::Specials;

// The lowest code, without its sign, that is not a finite number.
u32 end_of_numbers(const SmallFloat& format) {
  if (format.specials == Specials::kIeee) return format.sign_bit() - (1U << format.fraction_bits);
  return format.sign_bit() - (format.specials == Specials::kAllOnesIsNan ? 1 : 0);
}

}  // namespace

float SmallFloat::widen(u32 word) const {
  const u32 code = word % sign_bit();
  const float sign = (word & sign_bit()) != 0 ? -1 : 1;
  if (specials == Specials::kIeee && code == end_of_numbers(*this)) return sign * HUGE_VALF;
  if (code >= end_of_numbers(*this) || (specials == Specials::kNegativeZeroIsNan && code == 0 && sign < 0))
    return NAN;
  const u32 exponent = std::max(code >> fraction_bits, 1U);
  const u32 significand = code - ((exponent - 1) << fraction_bits);
  return std::ldexp(sign * float(significand), i32(exponent) - bias - i32(fraction_bits));
}

u32 SmallFloat::narrow(float value) const {
  u32 code = std::isnan(value) ? sign_bit() - 1 : end_of_numbers(*this);
  if (std::isfinite(value)) {
    const i32 exponent = std::max(i32(bits(reinterpret<u32>(value), 30, 23)) - 127 + bias, 1);
    const float significand = std::ldexp(std::fabs(value), bias + i32(fraction_bits) - exponent);
    code = std::min(code, (u32(exponent - 1) << fraction_bits) + u32(std::nearbyint(significand)));
  }
  if (specials == Specials::kNegativeZeroIsNan && std::isnan(value)) return sign_bit();
  if (specials == Specials::kNegativeZeroIsNan && code == 0) return 0;
  return code | (std::signbit(value) ? sign_bit() : 0);
}

}  // namespace vgpu::shader
