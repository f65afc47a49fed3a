// gfx942's conversions to and from fp8 (E4M3) and bf8 (E5M2). Neither has an infinity or a negative zero.
#include "shader/lane_kernel.h"

namespace vgpu::shader {
namespace {

constexpr u32 kSign = 0x80;
constexpr u32 kNotANumber = kSign;

template <u32 kFraction>
struct EightBitFloat {
  static constexpr i32 kBias = 1 << (6 - kFraction);

  static float widen(u32 word) {
    if (u8(word) == kNotANumber) return __builtin_nanf("");
    const u32 exponent = bits(word, 6, kFraction);
    const u32 significand = bits(word, kFraction - 1, 0) | (exponent != 0 ? 1U << kFraction : 0);
    const i32 scale = i32(exponent != 0 ? exponent : 1) - kBias - i32{kFraction};
    return __builtin_ldexpf((word & kSign) != 0 ? -float(significand) : float(significand), scale);
  }

  // Rounds to nearest even. What is too large becomes NaN.
  static u32 narrow(float value) {
    if (!__builtin_isfinite(value)) return kNotANumber;
    const i32 biased = i32(bits(reinterpret<u32>(value), 30, 23)) - 127 + kBias;
    const i32 exponent = biased > 1 ? biased : 1;
    const float significand = __builtin_ldexpf(__builtin_fabsf(value), kBias + i32{kFraction} - exponent);
    const u32 magnitude = (u32(exponent - 1) << kFraction) + u32(__builtin_nearbyintf(significand));
    if (magnitude >= kSign) return kNotANumber;
    return magnitude | (value < 0 && magnitude != 0 ? kSign : 0);
  }

  static void add(VectorFamily& v, u32 index, const char* name) {
    v.add(vop1(84 + index), {"v_cvt_f32_", name}, widen);
    v.add(vop1(86 + index), {"v_cvt_pk_f32_", name},
          [](u32 a) { return join(reinterpret<u32>(widen(a)), reinterpret<u32>(widen(a >> 8))); });
    v.add(
        674 + index, {"v_cvt_pk_", name, "_f32"},
        [](float a, float b) { return u16(narrow(a) | narrow(b) << 8); }, kSelectsHalves);
  }
};

}  // namespace

void add_eight_bit_floats(Table& table) {
  if (!table.is_for(Target::kGfx942)) return;
  VectorFamily v(table);
  EightBitFloat<3>::add(v, 0, "fp8");
  EightBitFloat<2>::add(v, 1, "bf8");
}

}  // namespace vgpu::shader
