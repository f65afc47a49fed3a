// Conversions between integers and floats, and between sizes.
#include "shader/lane_kernel.h"

namespace vgpu::shader {
namespace {

// Rounds toward zero and saturates. A NaN gives 0.
template <class To, class From>
To to_integer(From from) {
  const double value = from;
  if (__builtin_isnan(value)) return 0;
  return saturate<To>(i64(value < -0x1p40 ? -0x1p40 : value > 0x1p40 ? 0x1p40 : value));
}

template <class To, class From>
To to_float(From from) {
  return To(double(from));
}

template <u32 kByte>
float byte_to_float(u32 word) {
  return u8(word >> (8 * kByte));
}

u32 pack(u16 low, u16 high) { return low | u32{high} << 16; }

}  // namespace

void add_conversions(Table& table) {
  VectorFamily v(table);
  v.add(vop1(3), "v_cvt_i32_f64", to_integer<i32, double>);
  v.add(vop1(7), "v_cvt_u32_f32", to_integer<u32, float>);
  v.add(vop1(8), "v_cvt_i32_f32", to_integer<i32, float>);
  v.add(vop1(21), "v_cvt_u32_f64", to_integer<u32, double>);
  v.add(vop1(59), "v_cvt_u16_f16", to_integer<u16, Half>);
  v.add(vop1(60), "v_cvt_i16_f16", to_integer<i16, Half>);
  v.add(vop1(12), "v_cvt_rpi_i32_f32", [](float a) { return to_integer<i32>(__builtin_floor(a + 0.5)); });
  v.add(vop1(13), "v_cvt_flr_i32_f32", [](float a) { return to_integer<i32>(__builtin_floorf(a)); });

  v.add(vop1(4), "v_cvt_f64_i32", to_float<double, i32>);
  v.add(vop1(5), "v_cvt_f32_i32", to_float<float, i32>);
  v.add(vop1(6), "v_cvt_f32_u32", to_float<float, u32>);
  v.add(vop1(22), "v_cvt_f64_u32", to_float<double, u32>);
  v.add(vop1(57), "v_cvt_f16_u16", to_float<Half, u16>);
  v.add(vop1(58), "v_cvt_f16_i16", to_float<Half, i16>);
  v.add(vop1(17), "v_cvt_f32_ubyte0", byte_to_float<0>);
  v.add(vop1(18), "v_cvt_f32_ubyte1", byte_to_float<1>);
  v.add(vop1(19), "v_cvt_f32_ubyte2", byte_to_float<2>);
  v.add(vop1(20), "v_cvt_f32_ubyte3", byte_to_float<3>);

  v.add(vop1(10), "v_cvt_f16_f32", to_float<Half, float>);
  v.add(vop1(11), "v_cvt_f32_f16", to_float<float, Half>);
  v.add(vop1(15), "v_cvt_f32_f64", to_float<float, double>);
  v.add(vop1(16), "v_cvt_f64_f32", to_float<double, float>);

  v.add(662, "v_cvt_pkrtz_f16_f32",
        [](float a, float b) { return pack(Half::rounded(a, true).bits(), Half::rounded(b, true).bits()); });
  v.add(663, "v_cvt_pk_u16_u32", [](u32 a, u32 b) { return pack(saturate<u16>(a), saturate<u16>(b)); });
  v.add(664, "v_cvt_pk_i16_i32",
        [](i32 a, i32 b) { return pack(u16(saturate<i16>(a)), u16(saturate<i16>(b))); });
  v.add(672, "v_pack_b32_f16", [](Half a, Half b) { return pack(a.bits(), b.bits()); }, kSelectsHalves);
  if (table.is_from(Target::kGfx950)) {
    v.add(
        615, "v_cvt_pk_f16_f32", [](float a, float b) { return pack(Half(a).bits(), Half(b).bits()); },
        kMayOverflowAsHalf);
  }
}

}  // namespace vgpu::shader
