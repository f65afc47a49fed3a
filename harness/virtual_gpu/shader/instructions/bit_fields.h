// Bit operations that the scalar and vector units share.
#pragma once

#include <type_traits>

#include "shader/lanes.h"

namespace vgpu::shader {

template <class T>
inline constexpr u32 kWidth = 8 * sizeof(T);

// Sign-extends if T is signed.
template <class T>
T extract(T value, u32 offset, u32 width) {
  if (width == 0) return 0;
  if (width >= kWidth<T> - offset) return value >> offset;
  return T(std::make_unsigned_t<T>(value) << (kWidth<T> - offset - width)) >> (kWidth<T> - width);
}

template <class T>
T field_mask(u32 width, u32 offset) {
  return ((T{1} << width % kWidth<T>)-1) << offset % kWidth<T>;
}

template <class T>
T reverse_bits(T value) {
  T result = 0;
  for (u32 index = 0; index < kWidth<T>; ++index) result = result << 1 | ((value >> index) & 1);
  return result;
}

// Each search gives all ones if it finds nothing.
template <class T>
u32 lowest_one(T value) {
  return value == 0 ? ~0U : u32(std::countr_zero(value));
}

template <class T>
u32 leading_zeros(T value) {
  return value == 0 ? ~0U : u32(std::countl_zero(value));
}

template <class T>
u32 leading_sign_bits(T value) {
  return leading_zeros(std::make_unsigned_t<T>(value < 0 ? ~value : value));
}

}  // namespace vgpu::shader
