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

void name_gfx90a_only(Table& table) {
  add_run(table, Space::kVop3, 448, "v_", {"mad_legacy_f32"});
  add_run(table, Space::kVop3p, 64, "v_mfma_f32_",
          {"32x32x1f32", "16x16x1f32", "4x4x1f32", nullptr, "32x32x2f32", "16x16x4f32", nullptr, nullptr,
           "32x32x4f16", "16x16x4f16", "4x4x4f16", nullptr, "32x32x8f16", "16x16x16f16"});
  add_run(table, Space::kVop3p, 80, "v_mfma_i32_",
          {"32x32x4i8", "16x16x4i8", "4x4x4i8", nullptr, "32x32x8i8", "16x16x16i8"});
  add_run(table, Space::kVop3p, 99, "v_mfma_f32_",
          {"32x32x4bf16_1k", "16x16x4bf16_1k", "4x4x4bf16_1k", "32x32x8bf16_1k", "16x16x16bf16_1k",
           "32x32x2bf16", "16x16x2bf16", nullptr, "4x4x2bf16", "32x32x4bf16", "16x16x8bf16"});
  add_run(table, Space::kVop3p, 110, "v_mfma_f64_", {"16x16x4f64", "4x4x4f64"});
}

void name_gfx942_only(Table& table) {
  add_run(table, Space::kVop3, 676, "v_cvt_sr_", {"fp8_f32", "bf8_f32"});
  add_run(table, Space::kVop3p, 62, "v_mfma_f32_",
          {"16x16x8_xf32", "32x32x4_xf32", "32x32x1_2b_f32", "16x16x1_4b_f32", "4x4x1_16b_f32", nullptr,
           "32x32x2_f32", "16x16x4_f32", nullptr, nullptr, "32x32x4_2b_f16", "16x16x4_4b_f16",
           "4x4x4_16b_f16", nullptr, "32x32x8_f16", "16x16x16_f16"});
  add_run(table, Space::kVop3p, 80, "v_mfma_i32_",
          {"32x32x4_2b_i8", "16x16x4_4b_i8", "4x4x4_16b_i8", nullptr, nullptr, nullptr, "32x32x16_i8",
           "16x16x32_i8"});
  add_run(table, Space::kVop3p, 93, "v_mfma_f32_",
          {"32x32x4_2b_bf16", "16x16x4_4b_bf16", "4x4x4_16b_bf16", "32x32x8_bf16", "16x16x16_bf16"});
  add_run(table, Space::kVop3p, 110, "v_mfma_f64_", {"16x16x4_f64", "4x4x4_4b_f64"});
  add_run(table, Space::kVop3p, 112, "v_mfma_f32_16x16x32_", {"bf8_bf8", "bf8_fp8", "fp8_bf8", "fp8_fp8"});
  add_run(table, Space::kVop3p, 116, "v_mfma_f32_32x32x16_", {"bf8_bf8", "bf8_fp8", "fp8_bf8", "fp8_fp8"});
  add_run(table, Space::kGlobal, 38, "global_load_lds_", {"ubyte", "sbyte", "ushort", "sshort", "dword"});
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
  (table.is_for(Target::kGfx942) ? name_gfx942_only : name_gfx90a_only)(table);
  add_run(table, Space::kDs, 153, "ds_gws_", {"init", "sema_v", "sema_br", "sema_p", "barrier"});
  add_run(table, Space::kDs, 189, "ds_", {"consume", "append"});
  add_run(table, Space::kMubuf, 0, "buffer_load_format_", {"x", "xy", "xyz", "xyzw"});
  add_run(table, Space::kMubuf, 4, "buffer_store_format_", {"x", "xy", "xyz", "xyzw"});
}

}  // namespace vgpu::shader
