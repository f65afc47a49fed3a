// Expressions that must give the same on the GPU as on the host, for which this file is compiled too.
// A case's name starts with its operands' type; "near" allows a few units in the last place.
using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

#ifdef __HIP__
// With one work-item a workgroup, indexing by the workgroup makes the compiler use the scalar unit.
#define KERNEL(name, T, ...)                                                                        \
  extern "C" __global__ void name(const T* __restrict x, const T* __restrict y, const T* __restrict z, \
                                  T* __restrict out) {                                              \
    const u32 i = INDEX;                                                                            \
    const T a = x[i], b = y[i], c = z[i];                                                           \
    out[i] = T(__VA_ARGS__);                                                                        \
  }
#else
#include <math.h>
#define __device__
#define KERNEL(name, T, ...)                                                    \
  extern "C" void name(const T* x, const T* y, const T* z, T* out, u32 count) { \
    for (u32 i = 0; i < count; ++i) {                                           \
      const T a = x[i], b = y[i], c = z[i];                                     \
      out[i] = T(__VA_ARGS__);                                                  \
    }                                                                           \
  }
#endif
#define CASE(T, name, ...) KERNEL(T##_##name, T, __VA_ARGS__)

template <class T> __device__ T least(T a, T b) { return a < b ? a : b; }
template <class T> __device__ T most(T a, T b) { return a > b ? a : b; }
template <class T> __device__ u32 relations(T a, T b) {
  return (a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * !(a > b) + 32 * !(a >= b);
}

#define INTEGER(T, U)                                                                            \
  CASE(T, ring, u64(a) * b + c - (u64(b) << 3))                                                  \
  CASE(T, divide, b == 0 || b == T(-1) ? 0 : a / b)                                              \
  CASE(T, remainder, c == 0 || c == T(-1) ? 0 : a % c)                                           \
  CASE(T, by_constant, a / 7 + b % 100)                                                          \
  CASE(T, logic, ((a & b) | (~a & c)) ^ ~(b | c))                                                \
  CASE(T, shifts, (a >> (U(b) % (8 * sizeof a))) ^ (u64(c) << (U(a) % (8 * sizeof a))))          \
  CASE(T, order, most(least(a, b), least(most(a, b), c)) ^ least(a, least(b, c)))                \
  CASE(T, relations, relations(a, b))                                                            \
  CASE(T, fields, (a >> 3 & 15) + (T(U(b) << 2) >> 4) + u8(c) * i8(a))
INTEGER(u8, u8) INTEGER(i16, u16) INTEGER(u16, u16) INTEGER(i32, u32) INTEGER(u32, u32) INTEGER(i64, u64) INTEGER(u64, u64)

CASE(u32, high_product, u32(u64(a) * b >> 32) ^ u32(i64(i32(a)) * i32(c) >> 32))
CASE(u64, high_product, (unsigned __int128)a * b >> 64)
CASE(u32, product24, (a & 0xffffff) * (b & 0xffffff) + u32(i64(i32(b << 8) >> 8) * (i32(c << 8) >> 8)))
CASE(u32, saturating, (a > b ? a - b : 0) ^ (a + c < a ? ~0U : a + c))
CASE(i32, saturating, most(least(i64(a) + b, 0x7fffffffLL), -0x80000000LL))
CASE(u32, bytes, __builtin_bswap32(a) ^ (b << 7 | b >> 25) ^ ((b & 0xff00) | c >> 24 | a << 16))
CASE(u32, counts, __builtin_popcount(a) + (b ? __builtin_clz(b) << 8 : 1) + (c ? __builtin_ctz(c) << 16 : 2))
CASE(u64, counts, __builtin_popcountll(a) + (b ? __builtin_clzll(b) << 8 : 1) + (c ? __builtin_ctzll(c) << 16 : 2))
CASE(u32, to_float, __builtin_bit_cast(u32, f32(a)) ^ __builtin_bit_cast(u32, f32(i32(b)) + f32(u8(c >> 8))))
CASE(u64, to_float, __builtin_bit_cast(u64, f64(a)) ^ __builtin_bit_cast(u64, f64(i64(b))) ^ __builtin_bit_cast(u32, f32(c)))


template <class T, class Word> __device__ Word on_pairs(Word a, Word b, Word c) {
  typedef T Pair __attribute__((vector_size(sizeof(Word))));
  const auto x = __builtin_bit_cast(Pair, a), y = __builtin_bit_cast(Pair, b), z = __builtin_bit_cast(Pair, c);
  const Pair product = x * Pair{y[1], y[0]};
  const Pair result = product - z + T(2);
  return result[0] != result[0] || result[1] != result[1] ? 0 : __builtin_bit_cast(Word, result);
}
CASE(u32, packed_u16, on_pairs<u16>(a, b, c))
CASE(u64, packed_f32, on_pairs<f32>(a, b, c))

__device__ u32 collatz(u32 value) {
  u32 steps = 0;
  for (; value > 1 && steps < 200; ++steps) {
    if (value % 2 == 0) value /= 2;
    else if (value % 11 == 0) break;
    else value = 3 * value + 1;
  }
  return steps;
}
__device__ __attribute__((noinline)) u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + 3 * fibonacci(n - 2); }
__device__ __attribute__((noinline)) u32 twice(u32 value) { return 2 * value; }
__device__ __attribute__((noinline)) u32 invert(u32 value) { return ~value; }
template <class T> __device__ __attribute__((noinline)) void bump(T* value) { *value += 5; }
template <class T, u32 kSize, bool kEscapes> __device__ T indexed(T a, T b, T c) {
  T table[kSize];
  for (u32 index = 0; index < kSize; ++index) table[index] = a * index;
  table[b % kSize] = c;
  if (kEscapes) bump(&table[a % kSize]);
  return table[c % kSize] + table[a % kSize];
}
CASE(u32, divergent_loop, collatz(a % 5000))
CASE(u32, recursion, fibonacci(a % 7))
CASE(u32, function_pointer, (a % 3 ? twice : invert)(b))
CASE(u32, array_in_registers, indexed<u32, 16, false>(a, b, c))
CASE(u32, array_in_scratch, indexed<u32, 100, false>(a, b, c))
CASE(u64, pointer_to_scratch, indexed<u64, 9, true>(a, b, c))
CASE(u8, pointer_to_scratch, indexed<u8, 23, true>(a, b, c))

#define FLOATING(T, f)                                                                      \
  CASE(T, arithmetic, (a + b) * -c - fabs##f(a) * 2)                                        \
  CASE(T, fused, fma##f(a, b, c))                                                           \
  CASE(T, divide, a / b)                                                                    \
  CASE(T, root, sqrt##f(a))                                                                 \
  CASE(T, remainder, fmod##f(a, b))                                                         \
  CASE(T, rounding, floor##f(a) + 2 * ceil##f(b) + 4 * trunc##f(c) + 8 * rint##f(a))        \
  CASE(T, order, fmin##f(fmax##f(a * 3, b * 3), c * 3) + 0)                                 \
  CASE(T, clamp, fmin##f(fmax##f(a * b, 0), 1) + 0)                                         \
  CASE(T, relations, relations(a, b) + 64 * __builtin_isnormal(c) + 128 * !!__builtin_isinf(a)) \
  CASE(T, scale, ldexp##f(a, i32(i % 600) - 300))                                           \
  CASE(T, to_integer, fabs##f(a) < 2e9 && fabs##f(b) < 1e18 ? i32(a) ^ i64(b) ^ u32(fabs##f(a)) : 0) \
  CASE(T, near_exp, exp##f(a))                                                              \
  CASE(T, near_log, log##f(a))                                                              \
  CASE(T, near_sin, sin##f(a))                                                              \
  CASE(T, near_cos, cos##f(a))                                                              \
  CASE(T, near_pow, a != a || b != b ? 0 : pow##f(a, b))                                          \
  CASE(T, near_atan2, atan2##f(a, b))                                                       \
  CASE(T, near_tanh, tanh##f(a))
FLOATING(f32, f) FLOATING(f64, )

CASE(f64, to_single, f32(a))
CASE(f32, to_half, f16(a))
CASE(f16, sum, a - b)
CASE(f16, product, a * b)
CASE(f16, near_divide, a / b)
CASE(f16, mixed, fmaf(a, b, c))
CASE(f16, relations, relations(a, b))
