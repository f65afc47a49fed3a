#include "shader/half.h"

namespace vgpu::shader {
namespace {

constexpr u32 kInfinity = 0x7c00;
constexpr u32 kQuiet = 0x200;

}  // namespace

Half::operator double() const {
  const u64 exponent = shader::bits(bits_, 14, 10);
  const u64 fraction = shader::bits(bits_, 9, 0);
  const double magnitude =
      exponent == 0 ? double(fraction) * 0x1p-24
                    : reinterpret<double>((exponent == 31 ? 2047 : exponent + 1008) << 52 | fraction << 42);
  return bit(bits_, 15) ? -magnitude : magnitude;
}

Half Half::rounded(double value, bool toward_zero) {
  const u64 word = reinterpret<u64>(value);
  const u32 sign = shader::bits(word, 63, 63) << 15;
  const i32 exponent = i32(shader::bits(word, 62, 52)) - 1023;
  const u64 fraction = word & ((u64{1} << 52) - 1);
  if (exponent == 1024)
    return from_bits(u16(sign | kInfinity | (fraction != 0 ? kQuiet | fraction >> 42 : 0)));
  if (exponent > 15) return from_bits(u16(sign | (toward_zero ? kInfinity - 1 : kInfinity)));
  if (exponent < -25) return from_bits(u16(sign));

  const bool is_normal = exponent >= -14;
  const u32 dropped = is_normal ? 42 : u32(28 - exponent);
  u64 significand = fraction | u64{1} << 52;
  if (!toward_zero) significand += (u64{1} << (dropped - 1)) - 1 + ((significand >> dropped) & 1);
  // The leading one, and any carry from rounding, add to the exponent.
  return from_bits(u16(sign | ((is_normal ? u32(exponent + 14) << 10 : 0) + (significand >> dropped))));
}

}  // namespace vgpu::shader
