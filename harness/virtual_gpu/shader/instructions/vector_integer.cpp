// Vector arithmetic and logic on 32-bit and 64-bit integers.
#include "shader/instructions/bit_fields.h"
#include "shader/instructions/ordering.h"

namespace vgpu::shader {
namespace {

Flagged<u32> add_with_carry(u32 a, u32 b, bool carry) {
  const u32 partial = a + b;
  const u32 sum = partial + u32(carry);
  return {sum, (u32(partial < a) | u32(sum < partial)) != 0};
}

Flagged<u32> subtract_with_borrow(u32 a, u32 b, bool borrow) {
  const u32 partial = a - b;
  return {partial - u32(borrow), (u32(a < b) | u32(partial < u32(borrow))) != 0};
}

i64 signed24(u32 value) { return i32(value << 8) >> 8; }
i64 unsigned24(u32 value) { return value & 0xffffff; }

inline Flagged<Words> multiply_add(u32 a, u32 b, Words c) {
  const u32 low = a * b + c.low;
  const u32 high = u32(u64{a} * b >> 32) + u32(low < c.low) + c.high;
  const bool carry = (u32(high < c.high) | (u32(high == c.high) & u32(low < c.low))) != 0;
  return {{low, high}, carry};
}

inline Words shift_left(u32 amount, Words value) {
  const u32 low = value.low << amount % 32;
  const u32 high = value.high << amount % 32 | value.low >> 1 >> (31 - amount % 32);
  const u32 by_a_word = -(amount / 32 % 2);
  return {low & ~by_a_word, (low & by_a_word) | (high & ~by_a_word)};
}

// The compiler shifts by at most 4, which is all that the hardware supports.
inline Words shift_and_add(Words value, u32 amount, Words addend) {
  const Words shifted = shift_left(amount % 8, value);
  const u32 low = shifted.low + addend.low;
  return {low, shifted.high + addend.high + u32(low < addend.low)};
}

Flagged<i64> signed_multiply_add(i32 a, i32 b, i64 c) {
  // The flag is bit 64 of the exact sum.
  i64 sum = 0;
  const bool overflowed = __builtin_add_overflow(i64{a} * b, c, &sum);
  return {sum, (sum < 0) != overflowed};
}

u32 permute_bytes(u32 high, u32 low, u32 selectors) {
  const u64 both = join(low, high);
  u32 result = 0;
  for (u32 shift = 0; shift < 32; shift += 8) {
    const u32 selector = u8(selectors >> shift);
    const bool all_ones =
        selector > 12 || (selector >= 8 && selector < 12 && bit(both, 16 * (selector - 8) + 15));
    result |= (selector < 8 ? u32{u8(both >> (8 * selector))} : all_ones ? 0xff : 0) << shift;
  }
  return result;
}

template <u32 kBits>
Exact<u32> sum_of_differences(u32 a, u32 b, u32 c) {
  i64 sum = c;
  for (u32 shift = 0; shift < 32; shift += kBits) {
    const i64 difference = i64{extract(a, shift, kBits)} - extract(b, shift, kBits);
    sum += difference < 0 ? -difference : difference;
  }
  return {sum};
}

template <class T, u32 kBits>
Exact<T> dot_product(T a, T b, T c) {
  i64 sum = c;
  for (u32 shift = 0; shift < 32; shift += kBits)
    sum += i64{extract(a, shift, kBits)} * extract(b, shift, kBits);
  return {sum};
}

// In each position, the bits of a, b and c form the number of the bit of `truths` that is the result.
u32 look_up_bits(u32 a, u32 b, u32 c, u32 truths) {
  u32 result = 0;
  for (u32 row = 0; row < 8; ++row) {
    if (bit(truths, row)) result |= (bit(row, 2) ? a : ~a) & (bit(row, 1) ? b : ~b) & (bit(row, 0) ? c : ~c);
  }
  return result;
}

template <class Byte>
u16 shift_into_bytes(i32 a, i32 b, u32 amount) {
  return u16(u8(saturate<Byte>(a >> amount % 32)) | u8(saturate<Byte>(b >> amount % 32)) << 8);
}

void add_sums(VectorFamily& v) {
  v.add_hot(vop2(25), "v_add_co_u32", [](u32 a, u32 b) { return add_with_carry(a, b, false); });
  v.add_hot(vop2(26), "v_sub_co_u32", [](u32 a, u32 b) { return subtract_with_borrow(a, b, false); });
  v.add(vop2(27), "v_subrev_co_u32", [](u32 a, u32 b) { return subtract_with_borrow(b, a, false); });
  v.add_hot(vop2(28), "v_addc_co_u32", [](u32 a, u32 b, bool c) { return add_with_carry(a, b, c); });
  v.add_hot(vop2(29), "v_subb_co_u32", [](u32 a, u32 b, bool c) { return subtract_with_borrow(a, b, c); });
  v.add(vop2(30), "v_subbrev_co_u32", [](u32 a, u32 b, bool c) { return subtract_with_borrow(b, a, c); });
  v.add_hot(vop2(52), "v_add_u32", [](u32 a, u32 b) { return Exact<u32>{i64{a} + b}; });
  v.add_hot(vop2(53), "v_sub_u32", [](u32 a, u32 b) { return Exact<u32>{i64{a} - b}; });
  v.add(vop2(54), "v_subrev_u32", [](u32 a, u32 b) { return Exact<u32>{i64{b} - a}; });
  v.add(668, "v_add_i32", [](i32 a, i32 b) { return Exact<i32>{i64{a} + b}; });
  v.add(669, "v_sub_i32", [](i32 a, i32 b) { return Exact<i32>{i64{a} - b}; });
  v.add(473, "v_sad_u8", sum_of_differences<8>);
  v.add(475, "v_sad_u16", sum_of_differences<16>);
  v.add(476, "v_sad_u32", sum_of_differences<32>);
  v.add(499, "v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  v.add_hot(509, "v_lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << b % 32) + c; });
  v.add(510, "v_add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << c % 32; });
  v.add_hot(511, "v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
}

void add_products(VectorFamily& v, VectorFamily& packed) {
  v.add(vop2(6), "v_mul_i32_i24", [](u32 a, u32 b) { return Exact<i32>{signed24(a) * signed24(b)}; });
  v.add(vop2(7), "v_mul_hi_i32_i24", [](u32 a, u32 b) { return u32(signed24(a) * signed24(b) >> 32); });
  v.add(vop2(8), "v_mul_u32_u24", [](u32 a, u32 b) { return Exact<u32>{unsigned24(a) * unsigned24(b)}; });
  v.add(vop2(9), "v_mul_hi_u32_u24", [](u32 a, u32 b) { return u32(unsigned24(a) * unsigned24(b) >> 32); });
  v.add(450, "v_mad_i32_i24", [](u32 a, u32 b, i32 c) { return Exact<i32>{signed24(a) * signed24(b) + c}; });
  v.add(451, "v_mad_u32_u24",
        [](u32 a, u32 b, u32 c) { return Exact<u32>{unsigned24(a) * unsigned24(b) + c}; });
  v.add_hot(488, "v_mad_u64_u32", [](u32 a, u32 b, Words c) { return multiply_add(a, b, c); });
  v.add(489, "v_mad_i64_i32", signed_multiply_add);
  v.add_hot(645, "v_mul_lo_u32", [](u32 a, u32 b) { return a * b; });
  v.add_hot(646, "v_mul_hi_u32", [](u32 a, u32 b) { return u32(u64{a} * b >> 32); });
  v.add(647, "v_mul_hi_i32", [](i32 a, i32 b) { return u32(i64{a} * b >> 32); });

  v.add(vop2(56), "v_dot2c_i32_i16", dot_product<i32, 16>, kAccumulates);
  v.add(vop2(57), "v_dot4c_i32_i8", dot_product<i32, 8>, kAccumulates);
  v.add(vop2(58), "v_dot8c_i32_i4", dot_product<i32, 4>, kAccumulates);
  packed.add(38, "v_dot2_i32_i16", dot_product<i32, 16>);
  packed.add(39, "v_dot2_u32_u16", dot_product<u32, 16>);
  packed.add(40, "v_dot4_i32_i8", dot_product<i32, 8>);
  packed.add(41, "v_dot4_u32_u8", dot_product<u32, 8>);
  packed.add(42, "v_dot8_i32_i4", dot_product<i32, 4>);
  packed.add(43, "v_dot8_u32_u4", dot_product<u32, 4>);
}

void add_logic(VectorFamily& v) {
  v.add_hot(vop1(1), "v_mov_b32", [](u32 a) { return a; });
  // Typed as float because it takes neg and abs.
  v.add_hot(
      vop2(0), "v_cndmask_b32", [](float a, float b, bool second) { return second ? b : a; },
      kKeepsDenormals);
  v.add_hot(vop2(19), "v_and_b32", [](u32 a, u32 b) { return a & b; });
  v.add_hot(vop2(20), "v_or_b32", [](u32 a, u32 b) { return a | b; });
  v.add_hot(vop2(21), "v_xor_b32", [](u32 a, u32 b) { return a ^ b; });
  v.add(vop2(61), "v_xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  v.add(vop1(43), "v_not_b32", [](u32 a) { return ~a; });
  v.add(512, "v_lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << b % 32 | c; });
  v.add(513, "v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  v.add(514, "v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });

  v.add_hot(vop2(16), "v_lshrrev_b32", [](u32 a, u32 b) { return b >> a % 32; });
  v.add_hot(vop2(17), "v_ashrrev_i32", [](u32 a, i32 b) { return b >> a % 32; });
  v.add_hot(vop2(18), "v_lshlrev_b32", [](u32 a, u32 b) { return b << a % 32; });
  v.add_hot(655, "v_lshlrev_b64", [](u32 a, Words b) { return shift_left(a, b); });
  v.add(656, "v_lshrrev_b64", [](u32 a, u64 b) { return b >> a % 64; });
  v.add(657, "v_ashrrev_i64", [](u32 a, i64 b) { return b >> a % 64; });
}

void add_bit_fields(VectorFamily& v) {
  v.add(vop1(44), "v_bfrev_b32", reverse_bits<u32>);
  v.add(vop1(45), "v_ffbh_u32", leading_zeros<u32>);
  v.add(vop1(46), "v_ffbl_b32", lowest_one<u32>);
  v.add(vop1(47), "v_ffbh_i32", leading_sign_bits<i32>);
  v.add_hot(456, "v_bfe_u32", [](u32 a, u32 b, u32 c) { return a >> b % 32 & field_mask<u32>(c, 0); });
  v.add(457, "v_bfe_i32", [](i32 a, u32 b, u32 c) { return extract(a, b % 32, c % 32); });
  v.add(458, "v_bfi_b32", [](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); });
  v.add(462, "v_alignbit_b32", [](u32 a, u32 b, u32 c) { return u32(join(b, a) >> c % 32); });
  v.add(463, "v_alignbyte_b32", [](u32 a, u32 b, u32 c) { return u32(join(b, a) >> (c % 4 * 8)); });
  v.add(493, "v_perm_b32", permute_bytes);
  v.add(651, "v_bcnt_u32_b32", [](u32 a, u32 b) { return u32(std::popcount(a)) + b; });
  v.add(659, "v_bfm_b32", field_mask<u32>);
}

}  // namespace

void add_vector_integer(Table& table) {
  VectorFamily v(table);
  VectorFamily packed(table, Space::kVop3p);
  add_sums(v);
  add_products(v, packed);
  add_logic(v);
  add_bit_fields(v);
  v.add(vop2(12), "v_min_i32", minimum<i32>);
  v.add(vop2(13), "v_max_i32", maximum<i32>);
  v.add(vop2(14), "v_min_u32", minimum<u32>);
  v.add(vop2(15), "v_max_u32", maximum<u32>);
  add_three_way<i32>(v, 465, "i32");
  add_three_way<u32>(v, 466, "u32");
  if (table.is_from(Target::kGfx942)) {
    v.add_hot(vop1(56), "v_mov_b64", [](Words a) { return a; });
    v.add_hot(520, "v_lshl_add_u64", [](Words a, u32 b, Words c) { return shift_and_add(a, b, c); });
  }
  if (table.is_from(Target::kGfx950)) {
    v.add(
        563, "v_bitop3_b16",
        [](u16 a, u16 b, u16 c, u32 truths) { return u16(look_up_bits(a, b, c, truths)); },
        kHasTruthTable | kSelectsHalves);
    v.add(564, "v_bitop3_b32", look_up_bits, kHasTruthTable);
    v.add(613, "v_ashr_pk_i8_i32", shift_into_bytes<i8>, kSelectsHalves);
    v.add(614, "v_ashr_pk_u8_i32", shift_into_bytes<u8>, kSelectsHalves);
  }
}

}  // namespace vgpu::shader
