// One value for each of a wave's 64 lanes, and loops over them that compilers vectorise.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

// A loop's output may be one of its inputs, but a lane never touches another lane.
#ifdef __clang__
#define VGPU_INDEPENDENT_LANES _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define VGPU_INDEPENDENT_LANES _Pragma("GCC ivdep")
#endif

namespace vgpu::shader {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

inline constexpr u32 kLanes = 64;
inline constexpr u64 kAllLanes = ~u64{0};

struct alignas(64) Lanes : std::array<u32, kLanes> {};

constexpr u32 bits(u64 word, u32 high, u32 low) {
  return u32((word >> low) & ((u64{2} << (high - low)) - 1));
}
constexpr bool bit(u64 word, u32 index) { return ((word >> index) & 1) != 0; }
constexpr u64 join(u32 low, u32 high) { return low | u64{high} << 32; }
constexpr i64 sign_extend(u64 value, u32 width) { return i64(value << (64 - width)) >> (64 - width); }

// std::bit_cast, which g++ 10 lacks.
template <class To, class From>
To reinterpret(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

inline constexpr std::array<u32, 32> kLaneBits = [] {
  std::array<u32, 32> result{};
  for (u32 lane = 0; lane < 32; ++lane) result[lane] = 1U << lane;
  return result;
}();

inline void broadcast(Lanes& to, u32 value) {
#pragma GCC unroll 16
  for (u32 lane = 0; lane < kLanes; ++lane) to[lane] = value;
}

// Each lane becomes all ones or all zeros, after its bit in the mask.
inline void expand(Lanes& to, u64 mask) {
#pragma GCC unroll 8
  for (u32 lane = 0; lane < 32; ++lane) {
    to[lane] = (u32(~mask) & kLaneBits[lane]) == 0 ? ~0U : 0;
    to[lane + 32] = (u32(~mask >> 32) & kLaneBits[lane]) == 0 ? ~0U : 0;
  }
}

// The inverse of expand().
inline u64 collect(const Lanes& flags) {
  u64 mask = 0;
#ifdef __SSE2__
  alignas(64) std::array<u8, kLanes> bytes;
  for (u32 lane = 0; lane < kLanes; ++lane) bytes[lane] = u8(flags[lane]);
#pragma GCC unroll 4
  for (u32 lane = 0; lane < kLanes; lane += 16)
    mask |= u64(_mm_movemask_epi8(*reinterpret_cast<const __m128i*>(&bytes[lane]))) << lane;
#else
  for (u32 lane = 0; lane < kLanes; ++lane) mask |= u64{flags[lane] & 1} << lane;
#endif
  return mask;
}

inline void blend(Lanes& to, const Lanes& from, u64 mask) {
  if (mask == kAllLanes) {
    to = from;
    return;
  }
  Lanes chosen;
  expand(chosen, mask);
  VGPU_INDEPENDENT_LANES
  for (u32 lane = 0; lane < kLanes; ++lane)
    to[lane] = (from[lane] & chosen[lane]) | (to[lane] & ~chosen[lane]);
}

template <class Visit>
void for_each_lane(u64 mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(u32(std::countr_zero(mask)));
}

// fastest<f>() is f, compiled a second time for AVX2 and FMA if this processor has them. target_clones would
// do the same through an ifunc, which crashes under ThreadSanitizer. f must not add a float to a product,
// except with std::fma: the compiler could fuse the two, and round only once.
#ifdef __x86_64__
template <auto kFunction, class Result, class... Arguments>
[[gnu::target("avx2,fma"), gnu::flatten]] Result with_avx2(Arguments... arguments) {
  return kFunction(arguments...);
}

template <auto kFunction, class Result, class... Arguments>
[[gnu::target("fma,avx512f,avx512vl,avx512bw,avx512dq"), gnu::flatten]] Result with_avx512(
    Arguments... arguments) {
  return kFunction(arguments...);
}

template <auto kFunction>
decltype(kFunction) fastest() {
  const decltype(kFunction) wide = with_avx2<kFunction>;
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? wide : kFunction;
}

// Tries AVX-512 first, at some cost in build time.
template <auto kFunction>
decltype(kFunction) widest() {
  const decltype(kFunction) wide = with_avx512<kFunction>;
  const bool supported = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                         __builtin_cpu_supports("avx512dq");
  return supported ? wide : fastest<kFunction>();
}
#else
template <auto kFunction>
decltype(kFunction) widest() {
  return kFunction;
}

template <auto kFunction>
decltype(kFunction) fastest() {
  return kFunction;
}
#endif

}  // namespace vgpu::shader
