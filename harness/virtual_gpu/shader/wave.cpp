#include "shader/wave.h"

namespace vgpu::shader {
namespace {

// 0.5, 1, 2 and 4 with their negatives, then 1/(2 pi).
constexpr std::array<u16, 9> kHalves{0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118};
constexpr std::array<double, 9> kDoubles{0.5, -0.5, 1, -1, 2, -2, 4, -4, 0x1.45f306dc9c882p-3};

}  // namespace

u64 Wave::constant(u32 code, Type type, u32 literal) const {
  if (code <= kSmallestInlineInteger) return u64{kLargestInlineInteger} - code;
  if (const u32 index = code - kFirstInlineFloat; index < kDoubles.size()) {
    if (type == Type::kF16) return kHalves[index];
    return is_wide(type) ? reinterpret<u64>(kDoubles[index]) : reinterpret<u32>(float(kDoubles[index]));
  }
  switch (code) {
    case 235:
      return kSharedAperture;
    case 236:
      return kSharedAperture | ~0U;
    case 237:
      return kPrivateAperture;
    case 238:
      return kPrivateAperture | ~0U;
    case 251:
      return pair(kVcc) == 0 ? 1 : 0;
    case 252:
      return exec() == 0 ? 1 : 0;
    case 253:
      return scc ? 1 : 0;
    case kLiteral:
      if (type == Type::kF64) return u64{literal} << 32;
      return type == Type::kI64 ? u64(sign_extend(literal, 32)) : literal;
    default:
      unimplemented("a reserved operand");
  }
}

}  // namespace vgpu::shader
