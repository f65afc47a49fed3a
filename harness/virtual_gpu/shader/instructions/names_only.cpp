// Instructions that are not implemented, but that a compiler may emit: a report should name them.
#include "shader/operation.h"

namespace vgpu::shader {
namespace {

// Names with consecutive opcodes. A null skips one.
void add_run(Table& table, Space space, u32 opcode, const char* prefix,
             std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (name != nullptr) table.add(space, opcode, {prefix, name}, nullptr);
    ++opcode;
  }
}

void name_from_gfx942(Table& table) {
  add_run(table, Space::kVop3, 676, "v_cvt_sr_", {"fp8_f32", "bf8_f32"});
  add_run(table, Space::kGlobal, 38, "global_load_lds_", {"ubyte", "sbyte", "ushort", "sshort", "dword"});
}

void name_from_gfx950(Table& table) {
  add_run(table, Space::kVop3, vop1(88), "v_", {"prng_b32"});
  add_run(table, Space::kVop3, 565, "v_cvt_scalef32_",
          {"pk_fp8_f32",  "pk_bf8_f32",    "sr_fp8_f32",     "sr_bf8_f32",    "pk_f32_fp8",  "pk_f32_bf8",
           "f32_fp8",     "f32_bf8",       "pk_fp4_f32",     "sr_pk_fp4_f32", "pk_f32_fp4",  "pk_fp8_f16",
           "pk_bf8_f16",  "sr_fp8_f16",    "sr_bf8_f16",     "pk_fp8_bf16",   "pk_bf8_bf16", "sr_fp8_bf16",
           "sr_bf8_bf16", "pk_f16_fp8",    "pk_f16_bf8",     "f16_fp8",       "f16_bf8",     "pk_fp4_f16",
           "pk_fp4_bf16", "sr_pk_fp4_f16", "sr_pk_fp4_bf16", "pk_f16_fp4",    "pk_bf16_fp4"});
  add_run(table, Space::kVop3, 617, "v_cvt_scalef32_", {"pk_bf16_fp8", "pk_bf16_bf8"});
  add_run(table, Space::kVop3, 678, "v_cvt_sr_", {"f16_f32", "bf16_f32"});
  add_run(table, Space::kDs, 224, "ds_read_", {"b64_tr_b4", "b96_tr_b6"});
  add_run(table, Space::kGlobal, 125, "global_load_lds_", {"dwordx4", "dwordx3"});
}

}  // namespace

void add_names_only(Table& table) {
  add_run(table, Space::kSopp, 13, "s_",
          {"sethalt", nullptr, nullptr, nullptr, "sendmsghalt", nullptr, "icache_inv"});
  add_run(table, Space::kSop1, 6, "s_", {"wqm_b32", "wqm_b64"});
  add_run(table, Space::kSop1, 40, "s_", {"quadmask_b32", "quadmask_b64"});
  add_run(table, Space::kSmem, 8, "s_buffer_load_dword", {"", "x2", "x4", "x8", "x16"});
  add_run(table, Space::kVop3, vop2(60), "v_", {"pk_fmac_f16"});
  add_run(table, Space::kVop3, 452, "v_cube", {"id_f32", "sc_f32", "tc_f32", "ma_f32"});
  add_run(table, Space::kVop3, 461, "v_", {"lerp_u8"});
  add_run(table, Space::kVop3, 474, "v_", {"sad_hi_u8", nullptr, nullptr, "cvt_pk_u8_f32"});
  add_run(table, Space::kVop3, 484, "v_", {"msad_u8", "qsad_pk_u16_u8", "mqsad_pk_u16_u8", "mqsad_u32_u8"});
  add_run(table, Space::kVop3, 660, "v_cvt_pknorm_", {"i16_f32", "u16_f32"});
  if (table.is_for(Target::kGfx90a)) add_run(table, Space::kVop3, 448, "v_", {"mad_legacy_f32"});
  if (table.is_from(Target::kGfx942)) name_from_gfx942(table);
  if (table.is_from(Target::kGfx950)) name_from_gfx950(table);
  add_run(table, Space::kDs, 153, "ds_gws_", {"init", "sema_v", "sema_br", "sema_p", "barrier"});
  add_run(table, Space::kDs, 189, "ds_", {"consume", "append"});
  add_run(table, Space::kMubuf, 0, "buffer_load_format_", {"x", "xy", "xyz", "xyzw"});
  add_run(table, Space::kMubuf, 4, "buffer_store_format_", {"x", "xy", "xyz", "xyzw"});
}

}  // namespace vgpu::shader
