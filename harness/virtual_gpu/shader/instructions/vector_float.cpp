// Vector arithmetic on f16, f32 and f64, single and packed.
#include <cmath>

#include "shader/instructions/ordering.h"

namespace vgpu::shader {
namespace {

constexpr double kTurn = 6.283185307179586;

// Double holds every f16 and f32 sum, product, quotient and root closely enough that rounding twice is
// harmless.
template <class T>
T sum(T a, T b) {
  return T(double(a) + double(b));
}

template <class T>
T difference(T a, T b) {
  return T(double(a) - double(b));
}

template <class T>
T product(T a, T b) {
  return T(double(a) * double(b));
}

constexpr auto kFusedSingle = [](float a, float b, float c) { return std::fma(a, b, c); };
constexpr auto kFusedDouble = [](double a, double b, double c) { return std::fma(a, b, c); };

Half fused_halves(Half a, Half b, Half c) { return std::fma(double(a), double(b), double(c)); }

// v_mad and v_mac round the product, and flush it if it is denormal.
template <class T>
T unfused(T a, T b, T c) {
  constexpr double kSmallestNormal = sizeof(T) == 2 ? 0x1p-14 : 0x1p-126;
  const double rounded = product(a, b);
  return sum(T(std::fabs(rounded) < kSmallestNormal ? std::copysign(0.0, rounded) : rounded), c);
}

template <class T>
T fraction(T a) {
  constexpr double kJustUnderOne = sizeof(T) == 2 ? 1 - 0x1p-11 : sizeof(T) == 4 ? 1 - 0x1p-24 : 1 - 0x1p-53;
  const double exact = double(a) - std::floor(double(a));
  return T(exact > kJustUnderOne ? kJustUnderOne : exact);
}

// The argument is in turns. Folding it into a quarter turn makes the zeros exact.
double sine(double turns) {
  const double within = std::remainder(turns, 1.0);
  return std::sin(kTurn * (std::fabs(within) > 0.25 ? std::copysign(0.5, within) - within : within));
}

double cosine(double turns) { return std::sin(kTurn * (0.25 - std::fabs(std::remainder(turns, 1.0)))); }

float dot_product(u32 a, u32 b, float c) {
  const auto term = [&](u32 shift) {
    return Half::from_bits(u16(a >> shift)) * Half::from_bits(u16(b >> shift));
  };
  return float(term(0) + term(16) + c);
}

// IEEE 754's minimum and maximum of 2019, in which a NaN wins.
template <class T, T (*kChoose)(T, T, T)>
T unless_nan(T a, T b, T c) {
  return std::isnan(double(a)) || std::isunordered(double(b), double(c)) ? T(NAN) : kChoose(a, b, c);
}

// The VOP1 opcodes of the one-source functions that every type has.
struct UnaryOpcodes {
  u32 trunc, ceil, rndne, floor, fract, rcp, rsq, sqrt;
};

template <class T>
void add_unary(VectorFamily& v, const char* type, const UnaryOpcodes& opcodes, u16 root_traits = 0) {
  v.add(vop1(opcodes.trunc), {"v_trunc_", type}, [](T a) { return T(std::trunc(double(a))); });
  v.add(vop1(opcodes.ceil), {"v_ceil_", type}, [](T a) { return T(std::ceil(double(a))); });
  v.add(vop1(opcodes.rndne), {"v_rndne_", type}, [](T a) { return T(std::nearbyint(double(a))); });
  v.add(vop1(opcodes.floor), {"v_floor_", type}, [](T a) { return T(std::floor(double(a))); });
  v.add(vop1(opcodes.fract), {"v_fract_", type}, fraction<T>);
  v.add(vop1(opcodes.rcp), {"v_rcp_", type}, [](T a) { return T(1 / double(a)); }, root_traits);
  v.add(vop1(opcodes.rsq), {"v_rsq_", type}, [](T a) { return T(1 / std::sqrt(double(a))); }, root_traits);
  v.add(vop1(opcodes.sqrt), {"v_sqrt_", type}, [](T a) { return T(std::sqrt(double(a))); }, root_traits);
}

void add_single(VectorFamily& v, VectorFamily& packed) {
  constexpr auto kSum = [](float a, float b) { return a + b; };
  constexpr auto kProduct = [](float a, float b) { return a * b; };
  v.add_hot(vop2(1), "v_add_f32", kSum);
  v.add_hot(vop2(2), "v_sub_f32", [](float a, float b) { return a - b; });
  v.add(vop2(3), "v_subrev_f32", [](float a, float b) { return b - a; });
  v.add_hot(vop2(5), "v_mul_f32", kProduct);
  v.add(673, "v_mul_legacy_f32", [](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; });
  v.add(vop2(10), "v_min_f32", minimum<float>);
  v.add(vop2(11), "v_max_f32", maximum<float>);
  add_three_way<float>(v, 464, "f32");
  v.add_hot(vop2(59), "v_fmac_f32", kFusedSingle, kAccumulates);
  v.add_hot(459, "v_fma_f32", kFusedSingle);
  v.add(648, "v_ldexp_f32", [](float a, i32 b) { return std::ldexp(a, b); });

  add_unary<float>(v, "f32", {28, 29, 30, 31, 27, 34, 36, 39}, kFlushesDenormals);
  v.add(vop1(35), "v_rcp_iflag_f32", [](float a) { return 1 / a; }, kFlushesDenormals);
  v.add(vop1(32), "v_exp_f32", [](float a) { return std::exp2(a); }, kFlushesDenormals);
  v.add(vop1(33), "v_log_f32", [](float a) { return std::log2(a); }, kFlushesDenormals);
  v.add(vop1(41), "v_sin_f32", [](float a) { return float(sine(a)); });
  v.add(vop1(42), "v_cos_f32", [](float a) { return float(cosine(a)); });

  packed.add_hot(48, "v_pk_fma_f32", kFusedSingle, kPacked);
  packed.add_hot(49, "v_pk_mul_f32", kProduct, kPacked);
  packed.add_hot(50, "v_pk_add_f32", kSum, kPacked);
}

void add_double(VectorFamily& v) {
  v.add(640, "v_add_f64", sum<double>);
  v.add(641, "v_mul_f64", product<double>);
  v.add(642, "v_min_f64", minimum<double>);
  v.add(643, "v_max_f64", maximum<double>);
  v.add(644, "v_ldexp_f64", [](double a, i32 b) { return std::ldexp(a, b); });
  v.add_hot(460, "v_fma_f64", kFusedDouble);
  v.add_hot(vop2(4), "v_fmac_f64", kFusedDouble, kAccumulates);
  add_unary<double>(v, "f64", {23, 24, 25, 26, 50, 37, 38, 40});
}

void add_half(VectorFamily& v, VectorFamily& packed) {
  v.add(vop2(31), "v_add_f16", sum<Half>);
  v.add(vop2(32), "v_sub_f16", difference<Half>);
  v.add(vop2(33), "v_subrev_f16", [](Half a, Half b) { return difference(b, a); });
  v.add(vop2(34), "v_mul_f16", product<Half>);
  v.add(vop2(35), "v_mac_f16", unfused<Half>, kAccumulates | kFlushesDenormals);
  v.add(vop2(36), "v_madmk_f16", unfused<Half>, kLiteralSecond | kFlushesDenormals);
  v.add(vop2(37), "v_madak_f16", unfused<Half>, kLiteralThird | kFlushesDenormals);
  v.add(vop2(45), "v_max_f16", maximum<Half>);
  v.add(vop2(46), "v_min_f16", minimum<Half>);
  v.add(vop2(51), "v_ldexp_f16", [](Half a, i16 b) { return Half(std::ldexp(double(a), b)); });
  v.add(490, "v_mad_legacy_f16", unfused<Half>, kFlushesDenormals);
  v.add(494, "v_fma_legacy_f16", fused_halves);
  v.add(515, "v_mad_f16", unfused<Half>, kSelectsHalves | kFlushesDenormals);
  v.add(518, "v_fma_f16", fused_halves, kSelectsHalves);
  add_three_way<Half>(v, 500, "f16", kSelectsHalves);

  add_unary<Half>(v, "f16", {70, 69, 71, 68, 72, 61, 63, 62});
  v.add(vop1(64), "v_log_f16", [](Half a) { return Half(std::log2(double(a))); });
  v.add(vop1(65), "v_exp_f16", [](Half a) { return Half(std::exp2(double(a))); });
  v.add(vop1(73), "v_sin_f16", [](Half a) { return Half(sine(a)); });
  v.add(vop1(74), "v_cos_f16", [](Half a) { return Half(cosine(a)); });

  packed.add(14, "v_pk_fma_f16", fused_halves, kPacked);
  packed.add(15, "v_pk_add_f16", sum<Half>, kPacked);
  packed.add(16, "v_pk_mul_f16", product<Half>, kPacked);
  packed.add(17, "v_pk_min_f16", minimum<Half>, kPacked);
  packed.add(18, "v_pk_max_f16", maximum<Half>, kPacked);

  constexpr auto kFusedToHalf = [](float a, float b, float c) { return Half(std::fma(a, b, c)); };
  packed.add_hot(32, "v_fma_mix_f32", kFusedSingle, kMixedPrecision);
  packed.add(33, "v_fma_mixlo_f16", kFusedToHalf, kMixedPrecision);
  packed.add(34, "v_fma_mixhi_f16", kFusedToHalf, kMixedPrecision | kWritesHighHalf);
  packed.add(35, "v_dot2_f32_f16", dot_product, kFlushesDenormals | kTakesNoFloatConstant);
  v.add(vop2(55), "v_dot2c_f32_f16", dot_product, kAccumulates | kFlushesDenormals | kTakesNoFloatConstant);
}

}  // namespace

void add_vector_float(Table& table) {
  VectorFamily v(table);
  VectorFamily packed(table, Space::kVop3p);
  add_single(v, packed);
  add_double(v);
  add_half(v, packed);
  if (table.is_from(Target::kGfx950)) {
    v.add(680, "v_minimum3_f32", unless_nan<float, minimum3<float>>);
    v.add(681, "v_maximum3_f32", unless_nan<float, maximum3<float>>);
    packed.add(27, "v_pk_minimum3_f16", unless_nan<Half, minimum3<Half>>, kPacked);
    packed.add(28, "v_pk_maximum3_f16", unless_nan<Half, maximum3<Half>>, kPacked);
  }
  if (table.is_from(Target::kGfx942)) {
    v.add_hot(vop2(23), "v_fmamk_f32", kFusedSingle, kLiteralSecond);
    v.add_hot(vop2(24), "v_fmaak_f32", kFusedSingle, kLiteralThird);
  } else {
    v.add(vop2(22), "v_mac_f32", unfused<float>, kAccumulates | kFlushesDenormals);
    v.add(vop2(23), "v_madmk_f32", unfused<float>, kLiteralSecond | kFlushesDenormals);
    v.add(vop2(24), "v_madak_f32", unfused<float>, kLiteralThird | kFlushesDenormals);
    v.add(449, "v_mad_f32", unfused<float>, kFlushesDenormals);
  }
}

}  // namespace vgpu::shader
