// Conversions to and from fp8 and bf8, and gfx950's instructions for bf16.
#include "shader/lane_kernel.h"
#include "shader/small_float.h"

namespace vgpu::shader {
namespace {

template <const SmallFloat& kFormat>
void add_eight_bit_float(VectorFamily& v, u32 index, const char* name) {
  v.add(vop1(84 + index), {"v_cvt_f32_", name}, [](u32 a) { return kFormat.widen(a); });
  v.add(vop1(86 + index), {"v_cvt_pk_f32_", name}, [](u32 a) {
    return join(reinterpret<u32>(kFormat.widen(a)), reinterpret<u32>(kFormat.widen(a >> 8)));
  });
  v.add(
      674 + index, {"v_cvt_pk_", name, "_f32"},
      [](float a, float b) { return u16(kFormat.narrow(a) | kFormat.narrow(b) << 8); },
      kSelectsHalves | kMayOverflowAsHalf);
}

float bf16_dot_product(u32 a, u32 b, float c) {
  return float(double{from_bf16(a)} * from_bf16(b) + double{from_bf16(a >> 16)} * from_bf16(b >> 16) + c);
}

void add_bf16_instructions(VectorFamily& v, VectorFamily& packed) {
  // Typed as f16 because it takes neg and abs.
  v.add(
      vop1(91), "v_cvt_f32_bf16", [](Half a) { return from_bf16(a.bits()); },
      kKeepsDenormals | kTakesNoFloatConstant);
  v.add(
      616, "v_cvt_pk_bf16_f32", [](float a, float b) { return to_bf16(a) | u32{to_bf16(b)} << 16; },
      kMayOverflowAsHalf);
  packed.add(26, "v_dot2_f32_bf16", bf16_dot_product, kFlushesDenormals | kTakesNoFloatConstant);
  v.add(vop2(22), "v_dot2c_f32_bf16", bf16_dot_product,
        kAccumulates | kFlushesDenormals | kTakesNoFloatConstant);
}

}  // namespace

void add_narrow_floats(Table& table) {
  VectorFamily v(table);
  VectorFamily packed(table, Space::kVop3p);
  if (table.is_for(Target::kGfx942)) {
    add_eight_bit_float<kAmdFp8>(v, 0, "fp8");
    add_eight_bit_float<kAmdBf8>(v, 1, "bf8");
  } else if (table.is_for(Target::kGfx950)) {
    add_eight_bit_float<kOpenFp8>(v, 0, "fp8");
    add_eight_bit_float<kOpenBf8>(v, 1, "bf8");
    add_bf16_instructions(v, packed);
  }
}

}  // namespace vgpu::shader
