// Vector arithmetic on 16-bit integers, single and packed.
#include "shader/instructions/ordering.h"

namespace vgpu::shader {
namespace {

template <class T>
Exact<T> exact_sum(T a, T b) {
  return {i64{a} + b};
}

template <class T>
Exact<T> exact_difference(T a, T b) {
  return {i64{a} - b};
}

template <class T, class Sum = T>
Exact<Sum> multiply_add(T a, T b, Sum c) {
  return {i64{a} * b + c};
}

u16 narrow_product(u16 a, u16 b) { return u16(u32{a} * b); }
u16 narrow_shift_left(u16 amount, u16 value) { return u16(value << amount % 16); }

template <class T>
T narrow_shift_right(u16 amount, T value) {
  return T(value >> amount % 16);
}

}  // namespace

void add_vector_narrow(Table& table) {
  VectorFamily v(table);
  v.add(vop2(38), "v_add_u16", exact_sum<u16>);
  v.add(vop2(39), "v_sub_u16", exact_difference<u16>);
  v.add(vop2(40), "v_subrev_u16", [](u16 a, u16 b) { return exact_difference(b, a); });
  v.add(vop2(41), "v_mul_lo_u16", narrow_product);
  v.add(vop2(42), "v_lshlrev_b16", narrow_shift_left);
  v.add(vop2(43), "v_lshrrev_b16", narrow_shift_right<u16>);
  v.add(vop2(44), "v_ashrrev_i16", narrow_shift_right<i16>);
  v.add(vop2(47), "v_max_u16", maximum<u16>);
  v.add(vop2(48), "v_max_i16", maximum<i16>);
  v.add(vop2(49), "v_min_u16", minimum<u16>);
  v.add(vop2(50), "v_min_i16", minimum<i16>);
  v.add(491, "v_mad_legacy_u16", multiply_add<u16>);
  v.add(492, "v_mad_legacy_i16", multiply_add<i16>);
  v.add(497, "v_mad_u32_u16", multiply_add<u16, u32>, kSelectsHalves);
  v.add(498, "v_mad_i32_i16", multiply_add<i16, i32>, kSelectsHalves);
  v.add(516, "v_mad_u16", multiply_add<u16>, kSelectsHalves);
  v.add(517, "v_mad_i16", multiply_add<i16>, kSelectsHalves);
  v.add(670, "v_add_i16", exact_sum<i16>, kSelectsHalves);
  v.add(671, "v_sub_i16", exact_difference<i16>, kSelectsHalves);
  add_three_way<i16>(v, 501, "i16", kSelectsHalves);
  add_three_way<u16>(v, 502, "u16", kSelectsHalves);

  VectorFamily packed(table, Space::kVop3p);
  packed.add(0, "v_pk_mad_i16", multiply_add<i16>, kPacked);
  packed.add(1, "v_pk_mul_lo_u16", narrow_product, kPacked);
  packed.add(2, "v_pk_add_i16", exact_sum<i16>, kPacked);
  packed.add(3, "v_pk_sub_i16", exact_difference<i16>, kPacked);
  packed.add(4, "v_pk_lshlrev_b16", narrow_shift_left, kPacked);
  packed.add(5, "v_pk_lshrrev_b16", narrow_shift_right<u16>, kPacked);
  packed.add(6, "v_pk_ashrrev_i16", narrow_shift_right<i16>, kPacked);
  packed.add(7, "v_pk_max_i16", maximum<i16>, kPacked);
  packed.add(8, "v_pk_min_i16", minimum<i16>, kPacked);
  packed.add(9, "v_pk_mad_u16", multiply_add<u16>, kPacked);
  packed.add(10, "v_pk_add_u16", exact_sum<u16>, kPacked);
  packed.add(11, "v_pk_sub_u16", exact_difference<u16>, kPacked);
  packed.add(12, "v_pk_max_u16", maximum<u16>, kPacked);
  packed.add(13, "v_pk_min_u16", minimum<u16>, kPacked);
}

}  // namespace vgpu::shader
