// Scalar arithmetic, logic and comparisons: SOP2, SOP1, SOPC and SOPK.
#include "shader/instruction.h"
#include "shader/instructions/bit_fields.h"

namespace vgpu::shader {
namespace {

template <class T>
T source(const Wave& wave, const Instruction& in, u32 index) {
  constexpr Type kType = sizeof(T) < 8 ? Type::kB32 : std::is_signed_v<T> ? Type::kI64 : Type::kU64;
  return T(wave.scalar(in.sources[index].code, kType, in.literal));
}

template <class T>
T destination(const Wave& wave, const Instruction& in) {
  return T(wave.scalar(in.destination.index, sizeof(T) == 8 ? Type::kU64 : Type::kB32));
}

template <class T>
void write(Wave& wave, const Instruction& in, T value) {
  std::memcpy(wave.scalars(in.destination.index, sizeof(T) / 4), &value, sizeof value);
}

// Runs a lambda that takes SCC, to read or set, and then its sources.
template <class Lambda, class R, class A, class... B>
void apply(Wave& wave, const Instruction& in, R (* /*signature*/)(bool&, A, B...)) {
  if constexpr (std::is_void_v<R>) {
    Lambda{}(wave.scc, source<A>(wave, in, 0), source<B>(wave, in, 1)...);
  } else {
    write(wave, in, Lambda{}(wave.scc, source<A>(wave, in, 0), source<B>(wave, in, 1)...));
  }
}

// Runs a lambda that takes only its sources.
template <class Lambda, bool kSetsScc, class R, class A, class... B>
void apply(Wave& wave, const Instruction& in, R (* /*signature*/)(A, B...)) {
  const R result = Lambda{}(source<A>(wave, in, 0), source<B>(wave, in, 1)...);
  write(wave, in, result);
  if (kSetsScc) wave.scc = result != 0;
}

template <class Lambda>
Handler with_scc(Lambda /*lambda*/) {
  return [](Wave& wave, const Instruction& in) { apply<Lambda>(wave, in, +Lambda{}); };
}

template <class Lambda>
Handler keeps_scc(Lambda /*lambda*/) {
  return [](Wave& wave, const Instruction& in) { apply<Lambda, false>(wave, in, +Lambda{}); };
}

// SCC becomes whether the result is not zero.
template <class Lambda>
Handler tests(Lambda /*lambda*/) {
  return [](Wave& wave, const Instruction& in) { apply<Lambda, true>(wave, in, +Lambda{}); };
}

u32 carried(bool& scc, u64 exact) {
  scc = exact >> 32 != 0;
  return u32(exact);
}

u32 overflowed(bool& scc, i64 exact) {
  scc = exact != i32(exact);
  return u32(exact);
}

template <class T>
T choose(bool& scc, bool first, T a, T b) {
  scc = first;
  return first ? a : b;
}

template <class T>
Handler bit_field() {
  return tests([](T a, u32 b) { return extract(a, b % kWidth<T>, bits(b, 22, 16)); });
}

template <u32 kShift>
Handler shift_and_add() {
  return with_scc([](bool& scc, u32 a, u32 b) { return carried(scc, (u64{a} << kShift) + b); });
}

template <class Logic, bool kSavesNew = false>
void update_exec(Wave& wave, const Instruction& in) {
  const u64 before = wave.exec();
  const u64 after = Logic{}(source<u64>(wave, in, 0), before);
  write(wave, in, kSavesNew ? after : before);
  wave.set_pair(kExec, after);
  wave.scc = after != 0;
}

// The 32-bit, 64-bit and saveexec forms of one logical operation.
template <class Logic>
void add_logic(Table& table, u32 position, const char* name, Logic /*logic*/) {
  table.add(Space::kSop2, 12 + 2 * position, {name, "_b32"},
            tests([](u32 a, u32 b) { return u32(Logic{}(a, b)); }));
  table.add(Space::kSop2, 13 + 2 * position, {name, "_b64"}, tests(Logic{}));
  table.add(Space::kSop1, 32 + position, {name, "_saveexec_b64"}, update_exec<Logic>);
}

// The instructions that come in 32-bit and 64-bit forms, with neighbouring opcodes.
template <class T>
void add_sized(Table& table, u32 wide, const char* size) {
  using Signed = std::make_signed_t<T>;
  const auto sop2 = [&](u32 opcode, const char* name, Handler run) {
    table.add(Space::kSop2, opcode + wide, {name, size}, run);
  };
  sop2(10, "s_cselect_b", with_scc([](bool& scc, T a, T b) { return scc ? a : b; }));
  sop2(28, "s_lshl_b", tests([](T a, u32 b) { return T(a << b % kWidth<T>); }));
  sop2(30, "s_lshr_b", tests([](T a, u32 b) { return T(a >> b % kWidth<T>); }));
  sop2(32, "s_ashr_i", tests([](Signed a, u32 b) { return Signed(a >> b % kWidth<T>); }));
  sop2(34, "s_bfm_b", keeps_scc([](u32 a, u32 b) { return field_mask<T>(a, b); }));
  sop2(37 + wide, "s_bfe_u", bit_field<T>());
  sop2(38 + wide, "s_bfe_i", bit_field<Signed>());

  const auto sop1 = [&](u32 opcode, const char* name, Handler run) {
    table.add(Space::kSop1, opcode + wide, {name, size}, run);
  };
  sop1(0, "s_mov_b", keeps_scc([](T a) { return a; }));
  sop1(2, "s_cmov_b", [](Wave& wave, const Instruction& in) {
    if (wave.scc) write(wave, in, source<T>(wave, in, 0));
  });
  sop1(4, "s_not_b", tests([](T a) { return T(~a); }));
  sop1(8, "s_brev_b", keeps_scc([](T a) { return reverse_bits(a); }));
  sop1(10, "s_bcnt0_i32_b", tests([](T a) { return std::popcount(T(~a)); }));
  sop1(12, "s_bcnt1_i32_b", tests([](T a) { return std::popcount(a); }));
  sop1(14, "s_ff0_i32_b", keeps_scc([](T a) { return lowest_one(T(~a)); }));
  sop1(16, "s_ff1_i32_b", keeps_scc([](T a) { return lowest_one(a); }));
  sop1(18, "s_flbit_i32_b", keeps_scc([](T a) { return leading_zeros(a); }));
  sop1(24, "s_bitset0_b", [](Wave& wave, const Instruction& in) {
    write(wave, in, destination<T>(wave, in) & ~field_mask<T>(1, source<u32>(wave, in, 0)));
  });
  sop1(26, "s_bitset1_b", [](Wave& wave, const Instruction& in) {
    write(wave, in, destination<T>(wave, in) | field_mask<T>(1, source<u32>(wave, in, 0)));
  });
  sop1(42, "s_movrels_b", [](Wave& wave, const Instruction& in) {
    T value = 0;
    std::memcpy(&value, wave.scalars(in.sources[0].code + u16(wave.sgprs[kM0]), sizeof(T) / 4), sizeof value);
    write(wave, in, value);
  });
  sop1(44, "s_movreld_b", [](Wave& wave, const Instruction& in) {
    const T value = source<T>(wave, in, 0);
    std::memcpy(wave.scalars(in.destination.index + u16(wave.sgprs[kM0]), sizeof(T) / 4), &value,
                sizeof value);
  });

  table.add(Space::kSopc, 12 + 2 * wide, {"s_bitcmp0_b", size},
            with_scc([](bool& scc, T a, u32 b) { scc = !bit(a, b % kWidth<T>); }));
  table.add(Space::kSopc, 13 + 2 * wide, {"s_bitcmp1_b", size},
            with_scc([](bool& scc, T a, u32 b) { scc = bit(a, b % kWidth<T>); }));
}

void add_sop2(Table& table) {
  const auto add = [&](u32 opcode, const char* name, Handler run) {
    table.add(Space::kSop2, opcode, name, run);
  };
  add(0, "s_add_u32", shift_and_add<0>());
  add(1, "s_sub_u32", with_scc([](bool& scc, u32 a, u32 b) { return carried(scc, u64{a} - b); }));
  add(2, "s_add_i32", with_scc([](bool& scc, i32 a, i32 b) { return overflowed(scc, i64{a} + b); }));
  add(3, "s_sub_i32", with_scc([](bool& scc, i32 a, i32 b) { return overflowed(scc, i64{a} - b); }));
  add(4, "s_addc_u32", with_scc([](bool& scc, u32 a, u32 b) { return carried(scc, u64{a} + b + u64(scc)); }));
  add(5, "s_subb_u32", with_scc([](bool& scc, u32 a, u32 b) { return carried(scc, u64{a} - b - u64(scc)); }));
  add(6, "s_min_i32", with_scc([](bool& scc, i32 a, i32 b) { return choose(scc, a < b, a, b); }));
  add(7, "s_min_u32", with_scc([](bool& scc, u32 a, u32 b) { return choose(scc, a < b, a, b); }));
  add(8, "s_max_i32", with_scc([](bool& scc, i32 a, i32 b) { return choose(scc, a > b, a, b); }));
  add(9, "s_max_u32", with_scc([](bool& scc, u32 a, u32 b) { return choose(scc, a > b, a, b); }));
  add(36, "s_mul_i32", keeps_scc([](u32 a, u32 b) { return a * b; }));
  add(42, "s_absdiff_i32", tests([](u32 a, u32 b) { return i32(a - b) < 0 ? b - a : a - b; }));
  add(44, "s_mul_hi_u32", keeps_scc([](u32 a, u32 b) { return u32(u64{a} * b >> 32); }));
  add(45, "s_mul_hi_i32", keeps_scc([](i32 a, i32 b) { return u32(i64{a} * b >> 32); }));
  add(46, "s_lshl1_add_u32", shift_and_add<1>());
  add(47, "s_lshl2_add_u32", shift_and_add<2>());
  add(48, "s_lshl3_add_u32", shift_and_add<3>());
  add(49, "s_lshl4_add_u32", shift_and_add<4>());
  add(50, "s_pack_ll_b32_b16", keeps_scc([](u32 a, u32 b) { return (a & 0xffff) | b << 16; }));
  add(51, "s_pack_lh_b32_b16", keeps_scc([](u32 a, u32 b) { return (a & 0xffff) | (b & 0xffff0000); }));
  add(52, "s_pack_hh_b32_b16", keeps_scc([](u32 a, u32 b) { return a >> 16 | (b & 0xffff0000); }));

  add_logic(table, 0, "s_and", [](u64 a, u64 b) { return a & b; });
  add_logic(table, 1, "s_or", [](u64 a, u64 b) { return a | b; });
  add_logic(table, 2, "s_xor", [](u64 a, u64 b) { return a ^ b; });
  add_logic(table, 3, "s_andn2", [](u64 a, u64 b) { return a & ~b; });
  add_logic(table, 4, "s_orn2", [](u64 a, u64 b) { return a | ~b; });
  add_logic(table, 5, "s_nand", [](u64 a, u64 b) { return ~(a & b); });
  add_logic(table, 6, "s_nor", [](u64 a, u64 b) { return ~(a | b); });
  add_logic(table, 7, "s_xnor", [](u64 a, u64 b) { return ~(a ^ b); });
}

void add_sop1(Table& table) {
  const auto add = [&](u32 opcode, const char* name, Handler run) {
    table.add(Space::kSop1, opcode, name, run);
  };
  using AndNot1 = decltype([](u64 a, u64 b) { return ~a & b; });
  using AndNot2 = decltype([](u64 a, u64 b) { return a & ~b; });
  using OrNot1 = decltype([](u64 a, u64 b) { return ~a | b; });
  add(20, "s_flbit_i32", keeps_scc([](i32 a) { return leading_sign_bits(a); }));
  add(21, "s_flbit_i32_i64", keeps_scc([](i64 a) { return leading_sign_bits(a); }));
  add(22, "s_sext_i32_i8", keeps_scc([](u32 a) { return u32(sign_extend(a, 8)); }));
  add(23, "s_sext_i32_i16", keeps_scc([](u32 a) { return u32(sign_extend(a, 16)); }));
  add(48, "s_abs_i32", tests([](u32 a) { return i32(a) < 0 ? -a : a; }));
  add(51, "s_andn1_saveexec_b64", update_exec<AndNot1>);
  add(52, "s_orn1_saveexec_b64", update_exec<OrNot1>);
  add(53, "s_andn1_wrexec_b64", update_exec<AndNot1, true>);
  add(54, "s_andn2_wrexec_b64", update_exec<AndNot2, true>);
}

// Against another source (SOPC) and against a 16-bit immediate (SOPK).
template <class Holds>
void add_comparison(Table& table, u32 position, const char* name, Holds /*holds*/) {
  table.add(Space::kSopc, position, {"s_cmp_", name, "_i32"},
            with_scc([](bool& scc, i32 a, i32 b) { scc = Holds{}(a, b); }));
  table.add(Space::kSopc, 6 + position, {"s_cmp_", name, "_u32"},
            with_scc([](bool& scc, u32 a, u32 b) { scc = Holds{}(a, b); }));
  table.add(Space::kSopk, 2 + position, {"s_cmpk_", name, "_i32"}, [](Wave& wave, const Instruction& in) {
    wave.scc = Holds{}(destination<i32>(wave, in), i16(in.word));
  });
  table.add(Space::kSopk, 8 + position, {"s_cmpk_", name, "_u32"}, [](Wave& wave, const Instruction& in) {
    wave.scc = Holds{}(destination<u32>(wave, in), u16(in.word));
  });
}

void add_sopc_and_sopk(Table& table) {
  add_comparison(table, 0, "eq", [](i64 a, i64 b) { return a == b; });
  add_comparison(table, 1, "lg", [](i64 a, i64 b) { return a != b; });
  add_comparison(table, 2, "gt", [](i64 a, i64 b) { return a > b; });
  add_comparison(table, 3, "ge", [](i64 a, i64 b) { return a >= b; });
  add_comparison(table, 4, "lt", [](i64 a, i64 b) { return a < b; });
  add_comparison(table, 5, "le", [](i64 a, i64 b) { return a <= b; });
  table.add(Space::kSopc, 18, "s_cmp_eq_u64", with_scc([](bool& scc, u64 a, u64 b) { scc = a == b; }));
  table.add(Space::kSopc, 19, "s_cmp_lg_u64", with_scc([](bool& scc, u64 a, u64 b) { scc = a != b; }));

  table.add(Space::kSopk, 0, "s_movk_i32",
            [](Wave& wave, const Instruction& in) { write<i32>(wave, in, i16(in.word)); });
  table.add(Space::kSopk, 1, "s_cmovk_i32", [](Wave& wave, const Instruction& in) {
    if (wave.scc) write<i32>(wave, in, i16(in.word));
  });
  table.add(Space::kSopk, 14, "s_addk_i32", [](Wave& wave, const Instruction& in) {
    write(wave, in, overflowed(wave.scc, i64{destination<i32>(wave, in)} + i16(in.word)));
  });
  table.add(Space::kSopk, 15, "s_mulk_i32", [](Wave& wave, const Instruction& in) {
    write(wave, in, destination<u32>(wave, in) * u32(i16(in.word)));
  });
}

}  // namespace

void add_scalar_alu(Table& table) {
  add_sop2(table);
  add_sop1(table);
  add_sopc_and_sopk(table);
  add_sized<u32>(table, 0, "32");
  add_sized<u64>(table, 1, "64");
}

}  // namespace vgpu::shader
