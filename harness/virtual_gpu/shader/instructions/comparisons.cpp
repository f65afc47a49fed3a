// VOPC: vector comparisons. An opcode's low bits list the relations that it accepts.
#include "shader/lane_kernel.h"

namespace vgpu::shader {
namespace {

constexpr std::array kFloatTests{"f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
                                 "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"};
constexpr std::array kIntegerTests{"f", "lt", "eq", "le", "gt", "ne", "ge", "t"};

u32 all_if(bool condition) { return condition ? ~0U : 0; }

template <class T>
void compare(const LaneOperands& operands) {
  const u32 if_less = all_if(bit(operands.opcode, 0));
  const u32 if_equal = all_if(bit(operands.opcode, 1));
  const u32 if_greater = all_if(bit(operands.opcode, 2));
  const u32 if_unordered = all_if(!std::is_integral_v<T> && bit(operands.opcode, 3));
  const Lanes* a = operands.sources[0];
  const Lanes* b = operands.sources[1];
  Lanes& flags = *operands.flags;
  VGPU_INDEPENDENT_LANES
  for (u32 lane = 0; lane < kLanes; ++lane) {
    u32 less = 0;
    u32 equal = 0;
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {  // word by word, which vectorises far better
      using Top = std::conditional_t<std::is_signed_v<T>, i32, u32>;
      const u32 same_top = all_if(a[1][lane] == b[1][lane]);
      less = all_if(Top(a[1][lane]) < Top(b[1][lane])) | (same_top & all_if(a[0][lane] < b[0][lane]));
      equal = same_top & all_if(a[0][lane] == b[0][lane]);
    } else {
      less = all_if(get<T>(a, lane) < get<T>(b, lane));
      equal = all_if(get<T>(a, lane) == get<T>(b, lane));
    }
    const u32 greater = std::is_integral_v<T> ? ~(less | equal) : all_if(get<T>(a, lane) > get<T>(b, lane));
    flags[lane] = (less & if_less) | (equal & if_equal) | (greater & if_greater) |
                  (~(less | equal | greater) & if_unordered);
  }
}

// The second source has a bit for each class: signalling and quiet NaN, then -infinity up to +infinity.
template <u32 kExponentBits, u32 kFractionBits>
void classify(const LaneOperands& operands) {
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const u64 word =
        kFractionBits > 32 ? get<u64>(operands.sources[0], lane) : get<u32>(operands.sources[0], lane);
    const u32 exponent = bits(word, kFractionBits + kExponentBits - 1, kFractionBits);
    const bool has_fraction = word << (64 - kFractionBits) != 0;
    const bool is_finite = exponent != (1U << kExponentBits) - 1;
    const u32 size = !is_finite ? 3 : exponent != 0 ? 2 : u32(has_fraction);
    u32 kind = bit(word, kFractionBits + kExponentBits) ? 5 - size : 6 + size;
    if (!is_finite && has_fraction) kind = u32(bit(word, kFractionBits - 1));
    (*operands.flags)[lane] = all_if(bit(get<u32>(operands.sources[1], lane), kind));
  }
}

using Kernel = void (*)(const LaneOperands&);

void add_tests(Table& table, u32 first, const char* suffix, Type type, Kernel kernel,
               Handler whole_wave = nullptr) {
  const Arithmetic arithmetic{kernel, nullptr, {type, type}, Type::kNone, true, 0, whole_wave};
  for (u32 index = 0; index < (is_float(type) ? kFloatTests.size() : kIntegerTests.size()); ++index) {
    const char* test = is_float(type) ? kFloatTests[index] : kIntegerTests[index];
    table.add(Space::kVop3, first + index, {"v_cmp_", test, suffix}, arithmetic, 0);
    table.add(Space::kVop3, first + 16 + index, {"v_cmpx_", test, suffix}, arithmetic, kWritesExec);
  }
}

template <class T>
void add_hot_tests(Table& table, u32 first, const char* suffix) {
  constexpr Type kType = type_of<T>();
  add_tests(table, first, suffix, kType, fastest<compare<T>>(),
            widest<execute_whole<compare<T>, true, kType, kType>>());
}

void add_class(Table& table, u32 opcode, const char* suffix, Type type, Kernel kernel) {
  const Arithmetic arithmetic{kernel, nullptr, {type, Type::kB32}, Type::kNone, true, kKeepsDenormals};
  table.add(Space::kVop3, opcode, {"v_cmp_class", suffix}, arithmetic, 0);
  table.add(Space::kVop3, opcode + 1, {"v_cmpx_class", suffix}, arithmetic, kWritesExec);
}

}  // namespace

void add_comparisons(Table& table) {
  add_class(table, 16, "_f32", Type::kF32, classify<8, 23>);
  add_class(table, 18, "_f64", Type::kF64, classify<11, 52>);
  add_class(table, 20, "_f16", Type::kF16, classify<5, 10>);
  add_tests(table, 32, "_f16", Type::kF16, compare<Half>);
  add_tests(table, 64, "_f32", Type::kF32, compare<float>);
  add_tests(table, 96, "_f64", Type::kF64, compare<double>);
  add_tests(table, 160, "_i16", Type::kB16, compare<i16>);
  add_tests(table, 168, "_u16", Type::kB16, compare<u16>);
  add_hot_tests<i32>(table, 192, "_i32");
  add_hot_tests<u32>(table, 200, "_u32");
  add_hot_tests<i64>(table, 224, "_i64");
  add_hot_tests<u64>(table, 232, "_u64");
}

}  // namespace vgpu::shader
