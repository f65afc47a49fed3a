// Matrix instructions, dense (v_mfma) and sparse (v_smfmac).
#include <cstdlib>

#include "shader/matrix.h"

namespace vgpu::shader {
namespace {

class MatrixFamily {
 public:
  explicit MatrixFamily(Table& table) : table_(table) {}

  // `shape` and `type` are written as in the name, such as "32x32x4" and "_2b_f16".
  void dense(u32 opcode, const char* shape, Element element, const char* type, u8 blocks = 1) {
    add(opcode, {"v_mfma", sums_of(element), shape, type}, {0, 0, blocks, element, element, false});
  }

  void sparse(u32 opcode, const char* shape, Element element, const char* type) {
    add(opcode, {"v_smfmac", sums_of(element), shape, type}, {0, 0, 1, element, element, true});
  }

  // The four pairings of bf8 and fp8.
  void eight_bit(const std::array<u32, 4>& opcodes, const char* shape, bool is_sparse) {
    constexpr std::array kTypes{"_bf8_bf8", "_bf8_fp8", "_fp8_bf8", "_fp8_fp8"};
    const auto element = [](bool is_fp8) { return is_fp8 ? Element::kFp8 : Element::kBf8; };
    for (u32 index = 0; index < opcodes.size(); ++index) {
      add(opcodes[index], {is_sparse ? "v_smfmac" : "v_mfma", "_f32_", shape, kTypes[index]},
          {0, 0, 1, element(bit(index, 1)), element(bit(index, 0)), is_sparse});
    }
  }

 private:
  static const char* sums_of(Element element) {
    return element == Element::kF64 ? "_f64_" : element == Element::kI8 ? "_i32_" : "_f32_";
  }

  void add(u32 opcode, const Name& name, Product product) {
    const char* shape = name.pieces[2];
    product.size = u8(std::strtoul(shape, nullptr, 10));
    product.depth = u8(std::strtoul(std::strrchr(shape, 'x') + 1, nullptr, 10));
    table_.add(opcode, name, multiply_matrices, product);
  }

  Table& table_;
};

// Every target has these. gfx942 gave them new names, which count the blocks.
void add_common(MatrixFamily& m, bool has_new_names) {
  const auto add = [&](u32 opcode, const char* shape, Element element, const char* old_name,
                       const char* new_name, u8 blocks = 1) {
    m.dense(opcode, shape, element, has_new_names ? new_name : old_name, blocks);
  };
  add(64, "32x32x1", Element::kF32, "f32", "_2b_f32", 2);
  add(65, "16x16x1", Element::kF32, "f32", "_4b_f32", 4);
  add(66, "4x4x1", Element::kF32, "f32", "_16b_f32", 16);
  add(68, "32x32x2", Element::kF32, "f32", "_f32");
  add(69, "16x16x4", Element::kF32, "f32", "_f32");
  add(72, "32x32x4", Element::kF16, "f16", "_2b_f16", 2);
  add(73, "16x16x4", Element::kF16, "f16", "_4b_f16", 4);
  add(74, "4x4x4", Element::kF16, "f16", "_16b_f16", 16);
  add(76, "32x32x8", Element::kF16, "f16", "_f16");
  add(77, "16x16x16", Element::kF16, "f16", "_f16");
  add(80, "32x32x4", Element::kI8, "i8", "_2b_i8", 2);
  add(81, "16x16x4", Element::kI8, "i8", "_4b_i8", 4);
  add(82, "4x4x4", Element::kI8, "i8", "_16b_i8", 16);
  const u32 first = has_new_names ? 93 : 99;
  add(first, "32x32x4", Element::kBf16, "bf16_1k", "_2b_bf16", 2);
  add(first + 1, "16x16x4", Element::kBf16, "bf16_1k", "_4b_bf16", 4);
  add(first + 2, "4x4x4", Element::kBf16, "bf16_1k", "_16b_bf16", 16);
  add(first + 3, "32x32x8", Element::kBf16, "bf16_1k", "_bf16");
  add(first + 4, "16x16x16", Element::kBf16, "bf16_1k", "_bf16");
  add(110, "16x16x4", Element::kF64, "f64", "_f64");
  add(111, "4x4x4", Element::kF64, "f64", "_4b_f64", 4);
}

void add_gfx90a_only(MatrixFamily& m) {
  m.dense(84, "32x32x8", Element::kI8, "i8");
  m.dense(85, "16x16x16", Element::kI8, "i8");
  m.dense(104, "32x32x2", Element::kBf16, "bf16", 2);
  m.dense(105, "16x16x2", Element::kBf16, "bf16", 4);
  m.dense(107, "4x4x2", Element::kBf16, "bf16", 16);
  m.dense(108, "32x32x4", Element::kBf16, "bf16");
  m.dense(109, "16x16x8", Element::kBf16, "bf16");
}

void add_from_gfx942(MatrixFamily& m) {
  m.dense(86, "32x32x16", Element::kI8, "_i8");
  m.dense(87, "16x16x32", Element::kI8, "_i8");
  m.eight_bit({112, 113, 114, 115}, "16x16x32", false);
  m.eight_bit({116, 117, 118, 119}, "32x32x16", false);
  m.sparse(98, "16x16x32", Element::kF16, "_f16");
  m.sparse(100, "32x32x16", Element::kF16, "_f16");
  m.sparse(102, "16x16x32", Element::kBf16, "_bf16");
  m.sparse(104, "32x32x16", Element::kBf16, "_bf16");
  m.sparse(106, "16x16x64", Element::kI8, "_i8");
  m.sparse(108, "32x32x32", Element::kI8, "_i8");
  m.eight_bit({120, 121, 122, 123}, "16x16x64", true);
  m.eight_bit({124, 125, 126, 127}, "32x32x32", true);
}

void add_gfx950_only(MatrixFamily& m) {
  m.dense(45, "16x16x128", Element::kChosen, "_f8f6f4");
  m.dense(46, "32x32x64", Element::kChosen, "_f8f6f4");
  m.dense(53, "16x16x32", Element::kBf16, "_bf16");
  m.dense(54, "16x16x64", Element::kI8, "_i8");
  m.dense(55, "32x32x16", Element::kBf16, "_bf16");
  m.dense(56, "32x32x32", Element::kI8, "_i8");
  m.dense(84, "16x16x32", Element::kF16, "_f16");
  m.dense(85, "32x32x16", Element::kF16, "_f16");
  m.sparse(57, "16x16x64", Element::kBf16, "_bf16");
  m.sparse(58, "16x16x128", Element::kI8, "_i8");
  m.sparse(70, "32x32x32", Element::kBf16, "_bf16");
  m.sparse(71, "32x32x64", Element::kI8, "_i8");
  m.sparse(90, "16x16x64", Element::kF16, "_f16");
  m.sparse(91, "32x32x32", Element::kF16, "_f16");
  m.eight_bit({59, 60, 61, 67}, "16x16x128", true);
  m.eight_bit({75, 78, 79, 83}, "32x32x64", true);
}

}  // namespace

void add_matrix_products(Table& table) {
  MatrixFamily m(table);
  add_common(m, table.is_from(Target::kGfx942));
  if (table.is_for(Target::kGfx90a)) return add_gfx90a_only(m);
  add_from_gfx942(m);
  if (table.is_for(Target::kGfx942)) {
    m.dense(62, "16x16x8", Element::kXf32, "_xf32");
    m.dense(63, "32x32x4", Element::kXf32, "_xf32");
    return;
  }
  add_gfx950_only(m);
  // The product that follows reads these operands itself.
  table.add(Space::kVop3p, kLoadScales, "v_mfma_ld_scale_b32", [](Wave&, const Instruction&) {});
}

}  // namespace vgpu::shader
