// What each atomic makes of the old value. Global memory, scalar memory and LDS share them.
#pragma once

#include <type_traits>

#include "shader/half.h"
#include "shader/operation.h"
#include "shader/small_float.h"

namespace vgpu::shader::atomics {

template <class T>
using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T>
T as(u64 word) {
  return reinterpret<T>(Bits<T>(word));
}

inline u64 exchange(u64 /*old*/, u64 data, u64 /*second*/) { return data; }
inline u64 compare_and_swap(u64 old, u64 data, u64 expected) { return old == expected ? data : old; }
inline u64 add(u64 old, u64 data, u64 /*second*/) { return old + data; }
inline u64 subtract(u64 old, u64 data, u64 /*second*/) { return old - data; }
inline u64 bit_and(u64 old, u64 data, u64 /*second*/) { return old & data; }
inline u64 bit_or(u64 old, u64 data, u64 /*second*/) { return old | data; }
inline u64 bit_xor(u64 old, u64 data, u64 /*second*/) { return old ^ data; }
inline u64 increment(u64 old, u64 limit, u64 /*second*/) { return old >= limit ? 0 : old + 1; }
inline u64 decrement(u64 old, u64 limit, u64 /*second*/) { return old == 0 || old > limit ? limit : old - 1; }

template <class T>
u64 add_float(u64 old, u64 data, u64 /*second*/) {
  return reinterpret<Bits<T>>(as<T>(old) + as<T>(data));
}

inline u16 add_f16(u16 a, u16 b) { return Half(Half::from_bits(a) + Half::from_bits(b)).bits(); }

inline u16 add_bf16(u16 a, u16 b) { return to_bf16(from_bf16(a) + from_bf16(b)); }

template <auto kAdd>
u64 add_pairs(u64 old, u64 data, u64 /*second*/) {
  return kAdd(u16(old), u16(data)) | u64{kAdd(u16(old >> 16), u16(data >> 16))} << 16;
}

template <class T>
bool is_nan(u64 word) {
  if constexpr (std::is_floating_point_v<T>) return __builtin_isnan(as<T>(word));
  return false;
}

template <class T>
u64 minimum(u64 old, u64 data, u64 /*second*/) {
  return as<T>(data) < as<T>(old) || is_nan<T>(old) ? data : old;
}

template <class T>
u64 maximum(u64 old, u64 data, u64 /*second*/) {
  return as<T>(data) > as<T>(old) || is_nan<T>(old) ? data : old;
}

inline Access access(u32 bytes, Access::Update update, bool has_second = false) {
  return {Access::Kind::kAtomic, u8(bytes), false, Access::Part::kWhole, update, has_second};
}

// The integer atomics outside LDS: thirteen opcodes from `first`, and their 64-bit forms 32 further on.
void add_integer_atomics(Table& table, Space space, u32 first, const char* prefix, Handler execute);

}  // namespace vgpu::shader::atomics
