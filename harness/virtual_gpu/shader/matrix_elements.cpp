#include "shader/matrix_elements.h"

#include "shader/small_float.h"

namespace vgpu::shader {
namespace {

using ByCode = std::array<float, 256>;

template <const SmallFloat& kFormat>
const ByCode& values_of() {
  static const ByCode values = [] {
    ByCode all{};
    for (u32 code = 0; code < all.size(); ++code) all[code] = kFormat.widen(code);
    return all;
  }();
  return values;
}

const ByCode& values_of(Element element, Target target) {
  const bool is_open = target >= Target::kGfx950;
  if (element == Element::kFp8) return is_open ? values_of<kOpenFp8>() : values_of<kAmdFp8>();
  if (element == Element::kBf8) return is_open ? values_of<kOpenBf8>() : values_of<kAmdBf8>();
  if (element == Element::kFp4) return values_of<kOpenFp4>();
  return element == Element::kFp6 ? values_of<kOpenFp6>() : values_of<kOpenBf6>();
}

// Half's conversion, without branches.
float from_f16(u32 word) {
  const u32 magnitude = word & 0x7fff;
  const u32 normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
  const u32 denormal = reinterpret<u32>(float(i32(magnitude)) * 0x1p-24F);
  const u32 is_denormal = magnitude < 0x400 ? ~0U : 0;
  return reinterpret<float>((denormal & is_denormal) | (normal & ~is_denormal) | (word & 0x8000) << 16);
}

// `widen` gets each element in the low bits of a word.
template <class Widen>
void for_each_element(float* to, const Lanes* registers, u32 count, u32 width, Widen widen) {
  for (u32 first = 0; first < count * width; first += width, to += kLanes) {
    const Lanes& low = registers[first / 32];
    const Lanes& high = registers[(first + width - 1) / 32];
    VGPU_INDEPENDENT_LANES
    for (u32 lane = 0; lane < kLanes; ++lane)
      to[lane] = widen(low[lane] >> first % 32 | high[lane] << 1 << (31 - first % 32));
  }
}

void unpack_any(float* to, const Lanes* registers, u32 count, Element element, const Wave* wave) {
  const Target target = wave->processor->target;
  const auto each = [&](auto widen) { for_each_element(to, registers, count, bits_of(element), widen); };
  // f32 follows the wave's mode. gfx90a flushes the 16-bit types whatever the mode, and the others never do.
  const bool flushes = element == Element::kF32 ? !bit(wave->mode, 4) : target == Target::kGfx90a;
  const auto flushed = [flushes](u32 word, u32 exponent, u32 sign) {
    return word & (((word & exponent) | u32(!flushes)) != 0 ? ~0U : sign);
  };
  switch (element) {
    case Element::kF32:
      return each([&](u32 word) { return reinterpret<float>(flushed(word, 0x7f800000, 1U << 31)); });
    case Element::kXf32:  // only ten bits of the fraction count
      return each([](u32 word) { return reinterpret<float>(word & ~0x1fffU); });
    case Element::kF16:
      return each([&](u32 word) { return from_f16(flushed(word, 0x7c00, 0x8000)); });
    case Element::kBf16:
      return each([&](u32 word) { return from_bf16(flushed(word, 0x7f80, 0x8000)); });
    case Element::kI8:
      return each([](u32 word) { return float(i32(word << 24) >> 24); });
    default:
      return each([&values = values_of(element, target)](u32 word) { return values[u8(word)]; });
  }
}

}  // namespace

void unpack(float* to, const Lanes* registers, u32 count, Element element, const Wave& wave) {
  fastest<unpack_any>()(to, registers, count, element, &wave);
}

}  // namespace vgpu::shader
