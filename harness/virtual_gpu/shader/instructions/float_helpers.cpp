// The instructions from which compilers build division, frexp and the range reduction of sin and cos.
#include <cmath>

#include "shader/lane_kernel.h"

namespace vgpu::shader {
namespace {

// The first 1216 bits of 2/pi.
constexpr std::array<u64, 19> kTwoOverPi{
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

i32 biased_exponent(float value) { return i32(bits(reinterpret<u32>(value), 30, 23)); }
i32 biased_exponent(double value) { return i32(bits(reinterpret<u64>(value), 62, 52)); }

// The power of two by which a division's operands are moved away from the ends of the range.
template <class T>
constexpr i32 kScale = sizeof(T) == 4 ? 64 : 128;

// Scales `value`, which is the denominator or the numerator. The flag says that the quotient is scaled too.
template <class T>
Flagged<T> divide_scale(T value, T denominator, T numerator) {
  using Limits = std::numeric_limits<T>;
  if (numerator == 0 || denominator == 0) return {Limits::quiet_NaN(), false};
  const T up = std::ldexp(value, kScale<T>);
  const T down = std::ldexp(value, -kScale<T>);
  const bool tiny_reciprocal = std::fabs(1 / denominator) < Limits::min();
  const bool tiny_quotient = std::fabs(numerator / denominator) < Limits::min();
  if (biased_exponent(numerator) - biased_exponent(denominator) >= Limits::max_exponent / 4 * 3) {
    return {value == denominator ? up : value, true};
  }
  if (biased_exponent(denominator) == 0) return {up, false};
  if (tiny_reciprocal) return {!tiny_quotient || value == denominator ? down : value, tiny_quotient};
  if (tiny_quotient) return {value == numerator ? up : value, true};
  return {biased_exponent(numerator) <= (sizeof(T) == 4 ? 23 : 53) ? up : value, false};
}

// The last fused step, which undoes the scaling before it rounds.
template <class T>
T divide_fmas(T a, T b, T c, bool scaled) {
  const T sum = std::fma(a, b, c);
  if (!scaled) return sum;
  if (std::fabs(c) >= 1) return std::ldexp(sum, kScale<T>);
  const T result = std::ldexp(sum, -kScale<T>);
  // A denormal result has been rounded twice. That matters only if the first rounding made a tie.
  const T half_step = std::ldexp(std::numeric_limits<T>::denorm_min(), kScale<T> - 1);
  const T error = std::fma(a, b, c - sum);
  if (error == 0 || std::fabs(sum - std::ldexp(result, kScale<T>)) != half_step) return result;
  return std::ldexp(sum + std::copysign(half_step, error), -kScale<T>);
}

// Gives the quotient its sign, and settles the cases that the iteration cannot.
template <class T>
T divide_fixup(T quotient, T denominator, T numerator) {
  const double top = numerator;
  const double bottom = denominator;
  if (!std::isfinite(top) || !std::isfinite(bottom) || top == 0 || bottom == 0) return T(top / bottom);
  double magnitude = std::isfinite(double(quotient)) ? std::fabs(double(quotient)) : HUGE_VAL;
  if constexpr (!std::is_same_v<T, Half>) {
    if (biased_exponent(numerator) - biased_exponent(denominator) < (sizeof(T) == 4 ? -150 : -1075))
      magnitude = 0;
  }
  return T(std::signbit(top) != std::signbit(bottom) ? -magnitude : magnitude);
}

template <class T>
T mantissa(T value) {
  int exponent = 0;
  return T(std::frexp(double(value), &exponent));
}

template <class Exponent, class T>
Exponent exponent_of(T value) {
  int exponent = 0;
  if (std::isfinite(double(value))) std::frexp(double(value), &exponent);
  return Exponent(exponent);
}

// A 53-bit segment of 2/pi, from the first bit that matters for this argument.
double two_over_pi_segment(double argument, u32 segment) {
  const i32 exponent = biased_exponent(argument);
  const u32 first = segment % 32 * 53 + u32(exponent > 1077 ? exponent - 1077 : 0);
  u64 digits = 0;
  for (u32 index = first; index < first + 53; ++index) {
    digits = digits << 1 | u64(index <= 1200 && bit(kTwoOverPi[index / 64], 63 - index % 64));
  }
  return std::ldexp(double(digits), -53 - i32(first) + (exponent >= 1968 ? 128 : 0));
}

}  // namespace

void add_float_helpers(Table& table) {
  VectorFamily v(table);
  v.add(478, "v_div_fixup_f32", divide_fixup<float>);
  v.add(479, "v_div_fixup_f64", divide_fixup<double>);
  v.add(495, "v_div_fixup_legacy_f16", divide_fixup<Half>);
  v.add(519, "v_div_fixup_f16", divide_fixup<Half>, kSelectsHalves);
  v.add(480, "v_div_scale_f32", divide_scale<float>);
  v.add(481, "v_div_scale_f64", divide_scale<double>);
  v.add(482, "v_div_fmas_f32", divide_fmas<float>, kKeepsDenormals);
  v.add(483, "v_div_fmas_f64", divide_fmas<double>, kKeepsDenormals);

  v.add(vop1(48), "v_frexp_exp_i32_f64", exponent_of<i32, double>);
  v.add(vop1(49), "v_frexp_mant_f64", mantissa<double>);
  v.add(vop1(51), "v_frexp_exp_i32_f32", exponent_of<i32, float>);
  v.add(vop1(52), "v_frexp_mant_f32", mantissa<float>);
  v.add(vop1(66), "v_frexp_mant_f16", mantissa<Half>);
  v.add(vop1(67), "v_frexp_exp_i16_f16", exponent_of<i16, Half>);
  v.add(658, "v_trig_preop_f64", two_over_pi_segment);
}

}  // namespace vgpu::shader
