#include "shader/modifiers.h"

#include "shader/lane_kernel.h"

namespace vgpu::shader {
namespace {

struct Part {
  u32 shift;
  u32 width;
};

Part part_of(Select select) {
  const u32 index = u32(select);
  return select < Select::kWord0 ? Part{8 * index, 8} : Part{16 * (index - 4), 16};
}

u32 sign_bit(Type type) { return type == Type::kF16 ? 1U << 15 : 1U << 31; }

bool flushes(u32 mode, Type type, const Arithmetic& arithmetic, bool output) {
  if (arithmetic.has(kKeepsDenormals)) return false;
  return arithmetic.has(kFlushesDenormals) || !bit(mode, (type == Type::kF32 ? 4 : 6) + (output ? 1 : 0));
}

void flush_denormals(Value& value, Type type) {
  const u32 exponent = type == Type::kF16 ? 0x7c00 : type == Type::kF32 ? 0x7f800000 : 0x7ff00000;
  Lanes& top = value[is_wide(type) ? 1 : 0];
  for (u32 lane = 0; lane < kLanes; ++lane) {
    if ((top[lane] & exponent) != 0) continue;
    if (is_wide(type)) value[0][lane] = 0;
    top[lane] &= sign_bit(type);
  }
}

template <class T>
void scale_and_clamp(Value& value, double factor, bool clamp, bool nan_to_zero) {
  for (u32 lane = 0; lane < kLanes; ++lane) {
    double number = double(get<T>(value.data(), lane)) * factor;
    if (clamp && (number <= 0 || (nan_to_zero && __builtin_isnan(number)))) number = 0;
    if (clamp && number > 1) number = 1;
    put(value.data(), lane, T(number));
  }
}

// The lane that `lane` reads under a DPP control, or -1 if there is none.
i32 dpp_source(u32 control, i32 lane) {
  const i32 row = lane & ~15;
  const i32 column = lane & 15;
  const i32 amount = i32(control & 15);
  if (control < 0x100) return (lane & ~3) + i32((control >> (2 * (lane & 3))) & 3);
  if (control > 0x100 && control < 0x110) return column + amount < 16 ? lane + amount : -1;
  if (control > 0x110 && control < 0x120) return column >= amount ? lane - amount : -1;
  if (control > 0x120 && control < 0x130) return row + ((column - amount) & 15);
  if (control >= 0x150 && control < 0x160) return row + amount;
  switch (control) {
    case 0x130:
      return lane < 63 ? lane + 1 : -1;
    case 0x134:
      return (lane + 1) & 63;
    case 0x138:
      return lane - 1;
    case 0x13c:
      return (lane - 1) & 63;
    case 0x140:
      return lane ^ 15;
    case 0x141:
      return lane ^ 7;
    case 0x142:
      return row - 1;
    case 0x143:
      return lane >= 32 ? 31 : -1;
    default:
      unimplemented("a reserved DPP control");
  }
}

}  // namespace

void require_supported_mode(u32 mode, const Arithmetic& arithmetic) {
  if (bits(mode, 3, 0) != 0 && !arithmetic.has(kKeepsDenormals))
    unimplemented("a rounding mode other than nearest");
  if ((mode & kHalfOverflowClamps) != 0 &&
      (arithmetic.result == Type::kF16 || arithmetic.has(kMayOverflowAsHalf)))
    unimplemented("FP16_OVFL");
}

u64 move_across_lanes(const Instruction& in, Value& value, u32 registers, u64 active) {
  Value before;
  std::memcpy(before.data(), value.data(), registers * sizeof(Lanes));
  const bool zero_if_absent = in.flag(51);
  u64 written = 0;
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const i32 from = dpp_source(in.field(48, 40), i32(lane));
    const bool present = from >= 0 && bit(active, u32(from));
    for (u32 index = 0; index < registers; ++index)
      value[index][lane] = present ? before[index][u32(from)] : 0;
    const bool enabled = in.flag(60 + lane / 16) && in.flag(56 + lane / 4 % 4);
    if (enabled && (present || zero_if_absent)) written |= u64{1} << lane;
  }
  return written & active;
}

bool modifies(const Source& source, Type type, u32 mode, const Arithmetic& arithmetic) {
  return source.has_modifier() || (is_float(type) && flushes(mode, type, arithmetic, false));
}

void modify_source(Value& value, const Source& source, Type type, u32 mode, const Arithmetic& arithmetic) {
  if (source.select != Select::kDword) {
    const Part part = part_of(source.select);
    const u32 mask = (1U << part.width) - 1;
    const u32 sign = source.sign_extend ? 1U << (part.width - 1) : 0;
    for (u32& word : value[0]) word = (((word >> part.shift) & mask) ^ sign) - sign;
  }
  if (!is_float(type)) return;
  const Type stored = source.from_half ? Type::kF16 : type;
  if (flushes(mode, stored, arithmetic, false)) flush_denormals(value, stored);
  if (source.from_half) {
    for (u32& word : value[0]) word = reinterpret<u32>(float(Half::from_bits(u16(word))));
  }
  const u32 keep = source.absolute ? ~sign_bit(type) : ~0U;
  const u32 flip = source.negate ? sign_bit(type) : 0;
  for (u32& word : value[is_wide(type) ? 1 : 0]) word = (word & keep) ^ flip;
}

void modify_result(Value& value, const Destination& destination, u32 mode, const Arithmetic& arithmetic) {
  const Type type = arithmetic.result;
  const bool flush = flushes(mode, type, arithmetic, true);
  // The hardware itself ignores omod in IEEE mode, and while it keeps denormal results.
  constexpr std::array<double, 4> kFactors{1, 2, 4, 0.5};
  const double factor = flush && (mode & kIeeeMode) == 0 ? kFactors[destination.scale] : 1;
  if (factor != 1 || destination.clamp) {
    const auto apply = type == Type::kF16   ? scale_and_clamp<Half>
                       : type == Type::kF32 ? scale_and_clamp<float>
                                            : scale_and_clamp<double>;
    apply(value, factor, destination.clamp, (mode & kClampNanToZero) != 0);
  }
  if (flush) flush_denormals(value, type);
}

void place_result(Lanes& result, const Lanes& old, const Destination& destination) {
  if (destination.select == Select::kDword) return;
  const Part part = part_of(destination.select);
  const u32 mask = (1U << part.width) - 1;
  const u32 sign = destination.rest == Destination::Rest::kSignExtend ? 1U << (part.width - 1) : 0;
  const u32 kept = destination.rest == Destination::Rest::kPreserve ? ~(mask << part.shift) : 0;
  VGPU_INDEPENDENT_LANES
  for (u32 lane = 0; lane < kLanes; ++lane) {
    result[lane] = (((result[lane] & mask) ^ sign) - sign) << part.shift | (old[lane] & kept);
  }
}

}  // namespace vgpu::shader
