// The table of what each opcode is called and does. The files in instructions/ fill it.
#pragma once

#include "shader/wave.h"

namespace vgpu::shader {

struct Instruction;
struct LaneOperands;

// A space of opcodes. kVop3 also holds the VOPC, VOP2 and VOP1 instructions, under their VOP3 numbers.
enum class Space : u8 {
  kSop2,
  kSopk,
  kSop1,
  kSopc,
  kSopp,
  kSmem,
  kVop3,
  kVop3p,
  kDs,
  kFlat,
  kScratch,
  kGlobal,
  kMubuf,
  kCount
};

constexpr u32 vop2(u32 opcode) { return 256 + opcode; }
constexpr u32 vop1(u32 opcode) { return 320 + opcode; }

// A mnemonic, in up to four pieces so that a family can build its names in a loop.
struct Name {
  Name(const char* first = "", const char* second = "", const char* third = "", const char* fourth = "")
      : pieces{first, second, third, fourth} {}
  std::array<const char*, 4> pieces;
};

// What sets a vector instruction apart, beyond the types of its operands.
enum Trait : u16 {
  kAccumulates = 1 << 0,     // the destination is also the third source
  kLiteralSecond = 1 << 1,   // a literal follows, and is the second source
  kLiteralThird = 1 << 2,    // a literal follows, and is the third source
  kSelectsHalves = 1 << 3,   // has op_sel; a 16-bit result keeps the register's other half
  kWritesExec = 1 << 4,      // v_cmpx
  kSaturates = 1 << 5,       // clamp saturates its integer result
  kKeepsDenormals = 1 << 6,  // whatever the mode
  kFlushesDenormals = 1 << 7,
  kPacked = 1 << 8,                 // runs twice, on the low and the high elements
  kMixedPrecision = 1 << 9,         // each source is f16 or f32
  kWritesHighHalf = 1 << 10,        // v_fma_mixhi_f16
  kHasTruthTable = 1 << 11,         // in place of neg, abs and omod; it is the fourth source
  kMayOverflowAsHalf = 1 << 12,     // FP16_OVFL applies, though its result is no single f16
  kTakesNoFloatConstant = 1 << 13,  // as a factor, whose format is not that of its type
};

using Handler = void (*)(Wave&, const Instruction&);

// What a memory instruction moves for one lane.
struct Access {
  enum class Kind : u8 { kLoad, kStore, kAtomic };
  enum class Part : u8 { kWhole, kLowHalf, kHighHalf };
  using Update = u64 (*)(u64 old, u64 data, u64 second);

  Kind kind = Kind::kLoad;
  u8 bytes = 0;
  bool is_signed = false;
  Part part = Part::kWhole;
  Update update = nullptr;
  bool has_second = false;  // the update takes a second operand

  [[nodiscard]] u32 registers() const { return (bytes + 3U) / 4; }
};

// What a vector ALU instruction computes.
struct Arithmetic {
  void (*kernel)(const LaneOperands&) = nullptr;
  void (*function)() = nullptr;  // for a kernel that calls it once a lane
  std::array<Type, 4> sources{};
  Type result = Type::kNone;
  bool writes_flag = false;
  u16 traits = 0;
  Handler whole_wave = nullptr;  // a handler of its own, for when it has no modifiers

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
};

// The type of a matrix's elements. With kChosen, the instruction's modifiers choose one of the last five.
enum class Element : u8 { kF64, kF32, kXf32, kF16, kBf16, kI8, kChosen, kFp8, kBf8, kFp6, kBf6, kFp4 };

// What a matrix instruction computes: in each of its blocks, A is size by depth and B is depth by size.
struct Product {
  u8 size = 0;  // 0 for any other instruction
  u8 depth = 0;
  u8 blocks = 1;
  Element a = Element::kF32;
  Element b = Element::kF32;
  bool is_sparse = false;  // only two of every four elements in a row of A are stored

  [[nodiscard]] u32 a_per_lane() const { return b_per_lane() / (is_sparse ? 2 : 1); }
  [[nodiscard]] u32 b_per_lane() const { return u32{size} * depth * blocks / kLanes; }
  [[nodiscard]] u32 d_per_lane() const { return u32{size} * size * blocks / kLanes; }
};

struct Operation {
  Name name;
  Handler execute = nullptr;  // null if it is known only by name, or if `arithmetic` describes it
  Arithmetic arithmetic;
  Access access;
  Product product;

  [[nodiscard]] bool is_implemented() const { return execute != nullptr || arithmetic.kernel != nullptr; }
};

// Each target has a table of its own, so none can run what only another has.
class Table {
 public:
  static const Operation* find(Target target, Space space, u32 opcode);

  [[nodiscard]] bool is_for(Target target) const { return target_ == target; }
  [[nodiscard]] bool is_from(Target first) const { return target_ >= first; }

  void add(Space space, u32 opcode, const Name& name, Handler execute, const Access& access = {});
  void add(Space space, u32 opcode, const Name& name, const Arithmetic& arithmetic, u16 traits);
  void add(u32 opcode, const Name& name, Handler execute, const Product& product);

 private:
  explicit Table(Target target);
  // Each is filled when it is first needed.
  template <Target kTarget>
  static const Table& of();
  Operation& claim(Space space, u32 opcode, const Name& name);

  // Nothing here has a destructor: a queue may still be running while the process exits.
  std::array<std::array<u16, 1024>, u32(Space::kCount)> positions_{};  // 0 is none
  std::array<Operation, 1400> operations_{};
  u16 count_ = 0;
  Target target_;
};

void add_scalar_alu(Table& table);
void add_control(Table& table);
void add_scalar_memory(Table& table);
void add_vector_integer(Table& table);
void add_vector_narrow(Table& table);
void add_vector_float(Table& table);
void add_conversions(Table& table);
void add_narrow_floats(Table& table);
void add_float_helpers(Table& table);
void add_comparisons(Table& table);
void add_cross_lane(Table& table);
void add_matrix_products(Table& table);
void add_vector_memory(Table& table);
void add_lds(Table& table);
void add_names_only(Table& table);

}  // namespace vgpu::shader
