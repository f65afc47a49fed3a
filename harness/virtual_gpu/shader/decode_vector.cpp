#include "shader/decode_vector.h"

#include <utility>

#include "shader/plain.h"
#include "shader/vector_alu.h"

namespace vgpu::shader {
namespace {

void decode_sdwa(Instruction& in) {
  for (u32 index = 0; index < 2; ++index) {
    if (in.operation->arithmetic.sources[index] == Type::kNone) continue;
    const u32 fields = in.field(55 + 8 * index, 48 + 8 * index);
    const u32 number = index == 0 ? in.field(39, 32) : in.field(16, 9);
    in.sources[index] = {u16(bit(fields, 7) ? number : kFirstVgpr + number), Select(bits(fields, 2, 0)),
                         bit(fields, 3), bit(fields, 5), bit(fields, 4)};
    if (in.sources[index].select > Select::kDword || in.sources[index].code == kLiteral ||
        is_wide(in.operation->arithmetic.sources[index])) {
      in.refusal = "an invalid SDWA source";
    }
  }
  if (in.operation->arithmetic.result == Type::kNone) {
    if (in.flag(47)) in.flag_destination = u16(in.field(46, 40));
    return;
  }
  in.destination = {in.destination.index, Select(in.field(42, 40)), Destination::Rest(in.field(44, 43)),
                    in.flag(45), u8(in.field(47, 46))};
  if (in.destination.select > Select::kDword || in.destination.rest > Destination::Rest::kPreserve ||
      (is_wide(in.operation->arithmetic.result) && in.destination.select != Select::kDword)) {
    in.refusal = "an invalid SDWA destination";
  }
}

void decode_dpp(Instruction& in) {
  in.has_dpp = true;
  in.sources[0].code = u16(kFirstVgpr + in.field(39, 32));
  for (u32 index = 0; index < 2; ++index) {
    in.sources[index].negate = in.flag(52 + 2 * index);
    in.sources[index].absolute = in.flag(53 + 2 * index);
  }
}

void decode_vop3(Instruction& in) {
  const Arithmetic& arithmetic = in.operation->arithmetic;
  in.destination.clamp = in.flag(15);
  const bool has_modifiers = !arithmetic.has(kHasTruthTable);
  if (has_modifiers) {
    in.destination.scale = u8(in.field(60, 59));
    for (u32 index = 0; index < 3; ++index) in.sources[index].negate = in.flag(61 + index);
  } else {
    in.sources[3].code = kLiteral;
    in.literal = in.field(60, 59) << 6 | in.field(10, 8) << 3 | in.field(63, 61);
  }
  if (arithmetic.writes_flag && arithmetic.result != Type::kNone) {  // VOP3B, which has no abs or op_sel
    in.flag_destination = u16(in.field(14, 8));
    return;
  }
  in.flag_destination = in.destination.index;
  for (u32 index = 0; index < 3; ++index) in.sources[index].absolute = has_modifiers && in.flag(8 + index);
  if (!arithmetic.has(kSelectsHalves)) {
    if (in.field(14, 11) != 0) in.refusal = "op_sel";
    return;
  }
  for (u32 index = 0; index < 3; ++index) {
    if (!in.flag(11 + index)) continue;
    in.sources[index].select = Select::kWord1;
    if (arithmetic.sources[index] != Type::kB16 && arithmetic.sources[index] != Type::kF16)
      in.refusal = "op_sel";
  }
  if (arithmetic.result == Type::kB16 || arithmetic.result == Type::kF16) {
    in.destination.select = in.flag(14) ? Select::kWord1 : Select::kWord0;
    in.destination.rest = Destination::Rest::kPreserve;
  } else if (in.flag(14)) {
    in.refusal = "op_sel";
  }
}

// A packed instruction's selections and negations differ between its two passes, which read them from the
// word.
void decode_vop3p(Instruction& in) {
  const Arithmetic& arithmetic = in.operation->arithmetic;
  in.destination.clamp = in.flag(15);
  for (u32 index = 0; index < 3 && arithmetic.sources[index] != Type::kNone; ++index) {
    const PackedModifiers low = packed_modifiers(in, index, false);
    const PackedModifiers high = packed_modifiers(in, index, true);
    Source& source = in.sources[index];
    if (arithmetic.has(kMixedPrecision)) {
      source.from_half = high.takes_high;
      source.select = low.takes_high && source.from_half ? Select::kWord1 : Select::kDword;
      source.negate = low.negate;
      source.absolute = high.negate;
    } else if (!arithmetic.has(kPacked) &&
               (low.takes_high || !high.takes_high || low.negate || high.negate)) {
      in.refusal = "op_sel or neg";
    } else if ((low.negate || high.negate) && !is_float(arithmetic.sources[index])) {
      in.refusal = "neg on an integer";
    }
  }
  if (arithmetic.has(kMixedPrecision) && arithmetic.result == Type::kF16) {
    in.destination.select = arithmetic.has(kWritesHighHalf) ? Select::kWord1 : Select::kWord0;
    in.destination.rest = Destination::Rest::kPreserve;
  }
}

void choose_handler(Instruction& in) {
  const Arithmetic& arithmetic = in.operation->arithmetic;
  const Destination& destination = in.destination;
  bool modified =
      in.has_dpp || destination.select != Select::kDword || destination.clamp || destination.scale != 0;
  if (arithmetic.has(kAccumulates)) in.sources[2].code = u16(kFirstVgpr + destination.index);
  in.uses_floats = is_float(arithmetic.result);
  for (u32 index = 0; index < in.sources.size(); ++index) {
    const Source& source = in.sources[index];
    const Type type = arithmetic.sources[index];
    if ((source.negate || source.absolute) && !is_float(type)) in.refusal = "neg or abs on an integer";
    if (type == Type::kFlag && source.code >= kFirstVgpr) in.refusal = "a mask in a vector register";
    if (arithmetic.has(kTakesNoFloatConstant) && index < 2 && is_inline_float(source.code))
      in.refusal = "a floating-point constant";
    modified |= source.has_modifier();
    in.uses_floats |= is_float(type);
  }
  // On a conversion to an integer or a comparison, clamp concerns only exceptions, which are never raised.
  if (destination.clamp && !in.uses_floats && !arithmetic.has(kSaturates)) in.refusal = "clamp";
  if (destination.scale != 0 && !is_float(arithmetic.result)) in.refusal = "omod on an integer";

  if (arithmetic.kernel == nullptr) {
    if (modified) in.refusal = "SDWA, DPP or an output modifier";
  } else if (arithmetic.has(kPacked)) {
    in.execute = execute_packed;
  } else if (modified || arithmetic.has(kFlushesDenormals)) {
    in.execute = execute_modified;
  } else {
    make_plain(in);
  }
}

}  // namespace

void decode_short_vector(Instruction& in) {
  const Arithmetic& arithmetic = in.operation->arithmetic;
  in.destination.index = u16(in.field(24, 17));
  in.sources[0].code = u16(in.field(8, 0));
  in.sources[1].code = u16(kFirstVgpr + in.field(16, 9));
  if (arithmetic.has(kLiteralSecond) || arithmetic.has(kLiteralThird)) {
    in.sources[2].code = kLiteral;
    if (arithmetic.has(kLiteralSecond)) std::swap(in.sources[1], in.sources[2]);
  } else if (in.sources[0].code == kSdwa) {
    decode_sdwa(in);
    if (arithmetic.kernel == nullptr) in.refusal = "SDWA";
  } else if (in.sources[0].code == kDpp) {
    decode_dpp(in);
  }
  choose_handler(in);
}

void decode_long_vector(Instruction& in) {
  const Arithmetic& arithmetic = in.operation->arithmetic;
  in.destination.index = u16(in.field(7, 0));
  for (u32 index = 0; index < 3; ++index) {
    in.sources[index].code = u16(in.field(40 + 9 * index, 32 + 9 * index));
    if (in.sources[index].code == kLiteral) in.refusal = "a literal in a 64-bit encoding";
  }
  if (arithmetic.has(kLiteralSecond) || arithmetic.has(kLiteralThird)) in.refusal = "a 64-bit encoding";
  if (in.field(25, 23) == 7) {
    decode_vop3p(in);
  } else {
    decode_vop3(in);
  }
  choose_handler(in);
}

}  // namespace vgpu::shader
