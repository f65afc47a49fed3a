// Makes a vector instruction out of a function of one lane. The function's signature gives the operands'
// types.
#pragma once

#include <limits>
#include <type_traits>
#include <utility>

#include "shader/half.h"
#include "shader/plain.h"

namespace vgpu::shader {

// A result, and the lane's bit of a carry mask.
template <class T>
struct Flagged {
  T value;
  bool flag;
};

// A 64-bit value as its two registers. Arithmetic on words vectorises far better.
struct Words {
  u32 low;
  u32 high;
};

// An integer result before it is wrapped or, under clamp, saturated to T.
template <class T>
struct Exact {
  i64 value;
};

template <class T>
constexpr Type type_of() {
  if (std::is_same_v<T, bool>) return Type::kFlag;
  if (std::is_same_v<T, Half>) return Type::kF16;
  if (std::is_same_v<T, float>) return Type::kF32;
  if (std::is_same_v<T, double>) return Type::kF64;
  if (sizeof(T) == 8) return std::is_signed_v<T> ? Type::kI64 : Type::kU64;
  return sizeof(T) == 2 ? Type::kB16 : Type::kB32;
}

template <class T>
T get(const Lanes* registers, u32 lane) {
  const u32 low = registers[0][lane];
  if constexpr (std::is_same_v<T, Half>) {
    return Half::from_bits(u16(low));
  } else if constexpr (std::is_same_v<T, Words>) {
    return {low, registers[1][lane]};
  } else if constexpr (sizeof(T) == 8) {
    return reinterpret<T>(join(low, registers[1][lane]));
  } else if constexpr (sizeof(T) == 4) {
    return reinterpret<T>(low);
  } else {
    return T(low);
  }
}

template <class T>
void put(Lanes* registers, u32 lane, T value) {
  if constexpr (std::is_same_v<T, Half>) {
    registers[0][lane] = value.bits();
  } else if constexpr (std::is_same_v<T, Words>) {
    registers[0][lane] = value.low;
    registers[1][lane] = value.high;
  } else if constexpr (sizeof(T) == 8) {
    registers[0][lane] = u32(reinterpret<u64>(value));
    registers[1][lane] = u32(reinterpret<u64>(value) >> 32);
  } else if constexpr (sizeof(T) == 4) {
    registers[0][lane] = reinterpret<u32>(value);
  } else {
    registers[0][lane] = u16(value);
  }
}

template <class T>
T saturate(i64 value) {
  constexpr i64 kHighest = (i64{1} << std::numeric_limits<T>::digits) - 1;
  constexpr i64 kLowest = std::is_signed_v<T> ? -kHighest - 1 : 0;
  return T(value < kLowest ? kLowest : value > kHighest ? kHighest : value);
}

template <class T>
struct Result {
  static constexpr Type kType = type_of<T>();
  static constexpr bool kHasFlag = false;
  static constexpr bool kIsExact = false;
  static void store(const LaneOperands& operands, u32 lane, T value) { put(operands.result, lane, value); }
};

template <class T>
struct Result<Flagged<T>> : Result<T> {
  static constexpr bool kHasFlag = true;
  static void store(const LaneOperands& operands, u32 lane, Flagged<T> result) {
    put(operands.result, lane, result.value);
    (*operands.flags)[lane] = result.flag ? ~0U : 0;
  }
};

template <class T>
struct Result<Exact<T>> : Result<T> {
  static constexpr bool kIsExact = true;
  static void store(const LaneOperands& operands, u32 lane, Exact<T> result) {
    put(operands.result, lane, operands.clamp ? saturate<T>(result.value) : T(result.value));
  }
};

template <class Pointer>
struct LaneKernel;

template <class R, class... Sources>
struct LaneKernel<R (*)(Sources...)> {
  static constexpr bool kCallsToClamp = Result<R>::kIsExact;

  template <class Function, std::size_t... kIndex>
  static void loop(const LaneOperands operands, Function function,
                   std::index_sequence<kIndex...> /*indices*/) {
    VGPU_INDEPENDENT_LANES
#pragma GCC unroll 4
    for (u32 lane = 0; lane < kLanes; ++lane) {
      Result<R>::store(operands, lane, function(get<Sources>(operands.sources[kIndex], lane)...));
    }
  }

  static void calling(const LaneOperands& operands) {
    loop(operands, reinterpret_cast<R (*)(Sources...)>(operands.function),
         std::index_sequence_for<Sources...>{});
  }

  template <class Lambda>
  static void inlined(const LaneOperands& operands) {
    if (kCallsToClamp && operands.clamp) return calling(operands);
    LaneOperands wrapping = operands;
    wrapping.clamp = false;  // a constant, so that the loop stays narrow
    loop(wrapping, Lambda{}, std::index_sequence_for<Sources...>{});
  }

  template <class Lambda>
  static Handler whole_wave() {
    return widest<execute_whole<inlined<Lambda>, Result<R>::kHasFlag, type_of<Sources>()...>>();
  }

  static Arithmetic describe(void (*kernel)(const LaneOperands&), R (*function)(Sources...)) {
    return {kernel,
            reinterpret_cast<void (*)()>(function),
            {type_of<Sources>()...},
            Result<R>::kType,
            Result<R>::kHasFlag,
            u16(Result<R>::kIsExact ? kSaturates : 0)};
  }
};

// Adds vector instructions to one space of the table.
class VectorFamily {
 public:
  explicit VectorFamily(Table& table, Space space = Space::kVop3) : table_(table), space_(space) {}

  // Calls the function once a lane. Instructions with one signature share a loop, which keeps the build
  // short.
  template <class R, class... Sources>
  [[gnu::noinline]] void add(u32 opcode, const Name& name, R (*function)(Sources...), u16 traits = 0) {
    using Kernel = LaneKernel<decltype(function)>;
    table_.add(space_, opcode, name, Kernel::describe(Kernel::calling, function), traits);
  }

  template <class Lambda>
  void add(u32 opcode, const Name& name, Lambda lambda, u16 traits = 0) {
    add(opcode, name, +lambda, traits);
  }

  // Gives the instruction a vectorised loop of its own: for those that fill the inner loops of kernels.
  template <class Lambda>
  void add_hot(u32 opcode, const Name& name, Lambda lambda, u16 traits = 0) {
    using Kernel = LaneKernel<decltype(+lambda)>;
    const auto kernel = fastest<&Kernel::template inlined<Lambda>>();
    Arithmetic arithmetic = Kernel::describe(kernel, Kernel::kCallsToClamp ? +lambda : nullptr);
    arithmetic.whole_wave = Kernel::template whole_wave<Lambda>();
    table_.add(space_, opcode, name, arithmetic, traits);
  }

 private:
  Table& table_;
  Space space_;
};

}  // namespace vgpu::shader
