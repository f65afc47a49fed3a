// Minimum, maximum and median, for integers and floats of every size.
#pragma once

#include <type_traits>

#include "shader/lane_kernel.h"

namespace vgpu::shader {

// A NaN loses to a number, and -0 is less than +0.
template <class T>
T minimum(T a, T b) {
  if constexpr (!std::is_integral_v<T>) {
    if (__builtin_isnan(double(a)) || (a == b && __builtin_signbit(double(b)))) return b;
  }
  return b < a ? b : a;
}

template <class T>
T maximum(T a, T b) {
  if constexpr (!std::is_integral_v<T>) {
    if (__builtin_isnan(double(a)) || (a == b && __builtin_signbit(double(a)))) return b;
  }
  return b > a ? b : a;
}

template <class T>
T minimum3(T a, T b, T c) {
  return minimum(minimum(a, b), c);
}

template <class T>
T maximum3(T a, T b, T c) {
  return maximum(maximum(a, b), c);
}

template <class T>
T median3(T a, T b, T c) {
  if constexpr (!std::is_integral_v<T>) {
    if (__builtin_isnan(double(a)) || __builtin_isunordered(double(b), double(c))) return minimum3(a, b, c);
  }
  return maximum(minimum(a, b), minimum(maximum(a, b), c));
}

// v_min3, v_max3 and v_med3 of one type, whose opcodes lie three apart.
template <class T>
void add_three_way(VectorFamily& family, u32 first, const char* type, u16 traits = 0) {
  family.add(first, {"v_min3_", type}, minimum3<T>, traits);
  family.add(first + 3, {"v_max3_", type}, maximum3<T>, traits);
  family.add(first + 6, {"v_med3_", type}, median3<T>, traits);
}

}  // namespace vgpu::shader
