// A lane holds part of one row of A and of one column of B, in one of the instruction's blocks. Lanes that
// hold other parts of the same row form further groups. A register of C or D holds whole rows.
#include "shader/matrix.h"

#include <algorithm>
#include <cmath>

#include "shader/lane_kernel.h"
#include "shader/matrix_elements.h"

namespace vgpu::shader {
namespace {

constexpr u32 kMostPerLane = 32;  // elements of any matrix
constexpr u32 kMostDepth = 128;
constexpr std::array kChosenElements{Element::kFp8, Element::kBf8, Element::kFp6, Element::kBf6,
                                     Element::kFp4};

// At [64 * element + lane].
template <class T>
using Elements = std::array<T, std::size_t{kMostPerLane} * kLanes>;

// The modifiers, under AMD's names. What they mean depends on the instruction.
u32 cbsz(const Instruction& in) { return in.field(10, 8); }
u32 abid(const Instruction& in) { return in.field(14, 11); }
u32 blgp(const Instruction& in) { return in.field(63, 61); }

bool has_valid_modifiers(const Instruction& in, const Product& product) {
  if (product.a == Element::kChosen)
    return cbsz(in) < kChosenElements.size() && blgp(in) < kChosenElements.size() && abid(in) <= 1;
  if (product.a == Element::kF64)
    return cbsz(in) == 0 && abid(in) == 0 && (blgp(in) == 0 || in.target != Target::kGfx90a);
  if (product.is_sparse) return blgp(in) == 0 && cbsz(in) < 4 && abid(in) < 16 / product.a_per_lane();
  // AMD's manual and its calculator disagree on a broadcast to only some of the blocks.
  return (cbsz(in) == 0 || 1U << cbsz(in) == product.blocks) && abid(in) < 1U << cbsz(in);
}

// Sources 0 and 1 are A and B. The third is C, or a sparse matrix's indices.
const Lanes* source(const Wave& wave, const Instruction& in, u32 index, u32 count) {
  const bool in_accumulators =
      index < 2 ? in.flag(59 + index) : in.flag(15) && !in.operation->product.is_sparse;
  return wave.vectors(in.sources[index].code - kFirstVgpr + (in_accumulators ? wave.first_agpr : 0), count);
}

Lanes* destination(const Wave& wave, const Instruction& in, u32 count) {
  return wave.vectors(in.destination.index + (in.flag(15) ? wave.first_agpr : 0), count);
}

// Where each step along the depth begins in Elements. A lane's elements are consecutive steps, in runs of
// `run`, and the groups take turns.
std::array<u16, kMostDepth> places_by_depth(const Product& product, u32 per_lane, u32 run) {
  std::array<u16, kMostDepth> places;
  u32 step = 0;
  for (u32 first = 0; first < per_lane; first += run) {
    for (u32 lane = 0; lane < kLanes; lane += product.size * product.blocks) {
      for (u32 element = first; element < first + run; ++element)
        places[step++] = u16(kLanes * element + lane);
    }
  }
  return places;
}

// Where a row of D begins in Elements.
u32 place_of_row(const Product& product, u32 block, u32 row) {
  const u32 size = product.size;
  if (product.a == Element::kF64) return 16 * row + size * block;
  if (size == 4) return kLanes * row + size * block;
  // Four rows lie in four registers, and the next four lie beside them.
  const u32 offset = (size * block + row) / 4 * size;
  return kLanes * (offset / kLanes * 4 + row % 4) + offset % kLanes;
}

// One instruction's matrices, as T.
template <class T>
struct Operands {
  alignas(Lanes) Elements<T> a;
  alignas(Lanes) Elements<T> b;
  alignas(Lanes) Elements<T> sums;
  std::array<u16, kMostDepth> a_places;
  std::array<u16, kMostDepth> b_places;
  const Lanes* indices = nullptr;  // two bits for each element of a sparse A: its place among four
  u32 first_index = 0;
};

template <class T, u32 kSize>
void accumulate(Operands<T>* operands, const Product* product) {
  const u32 steps = product->depth / (product->is_sparse ? 2 : 1);
  for (u32 line = 0; line < kSize * product->blocks; ++line) {
    T* row = &operands->sums[place_of_row(*product, line / kSize, line % kSize)];
    std::array<T, kSize> sums;
    std::memcpy(sums.data(), row, sizeof sums);
    for (u32 step = 0; step < steps; ++step) {
      const u32 place = operands->a_places[step] + line;
      u32 depth = step;
      if (product->is_sparse) {
        const u32 indices = (*operands->indices)[place % kLanes];
        depth = step / 2 * 4 + (indices >> 2 * (operands->first_index + place / kLanes)) % 4;
      }
      const T factor = operands->a[place];
      const T* terms = &operands->b[operands->b_places[depth] + line / kSize * kSize];
#pragma GCC unroll 32
      for (u32 column = 0; column < kSize; ++column)
        sums[column] = std::fma(factor, terms[column], sums[column]);
    }
    std::memcpy(row, sums.data(), sizeof sums);
  }
}

// Each lane takes the elements of the lane that `from` names.
template <class T, class From>
void permute(Elements<T>& elements, u32 per_lane, From from) {
  for (T* lanes = elements.data(); lanes < elements.data() + kLanes * per_lane; lanes += kLanes) {
    std::array<T, kLanes> before;
    std::copy_n(lanes, kLanes, before.begin());
    for (u32 lane = 0; lane < kLanes; ++lane) lanes[lane] = before[from(lane)];
  }
}

void broadcast_blocks(Operands<float>& operands, const Instruction& in, const Product& product) {
  if (cbsz(in) != 0)
    permute(operands.a, product.a_per_lane(),
            [&](u32 lane) { return lane % product.size + product.size * abid(in); });
  if (const u32 pattern = blgp(in); pattern != 0) {
    permute(operands.b, product.b_per_lane(), [pattern](u32 lane) {
      if (pattern == 3) return (lane + 16) % kLanes;
      return pattern < 3 ? lane % 32 + 32 * (pattern - 1) : lane % 16 + 16 * (pattern - 4);
    });
  }
}

// Reads A (0) or B (1), and returns its places by depth.
std::array<u16, kMostDepth> read_factor(float* to, const Wave& wave, const Instruction& in, u32 index) {
  const Product& product = in.operation->product;
  Element element = index == 0 ? product.a : product.b;
  if (element == Element::kChosen) element = kChosenElements[index == 0 ? cbsz(in) : blgp(in)];
  const u32 per_lane = index == 0 ? product.a_per_lane() : product.b_per_lane();
  const u32 width = bits_of(element);
  unpack(to, source(wave, in, index, per_lane * width / 32), per_lane, element, wave);
  // A run of whole bytes is at most four registers long.
  return places_by_depth(product, per_lane, width < 8 ? per_lane : std::min(per_lane, 128 / width));
}

// C, or D for a sparse product. `constant` is room for it, if it is not in registers.
const Lanes* addend(const Wave& wave, const Instruction& in, u32 registers, Type type,
                    std::array<Lanes, kMostPerLane>& constant) {
  if (in.operation->product.is_sparse) return destination(wave, in, registers);
  if (in.sources[2].code >= kFirstVgpr) return source(wave, in, 2, registers);
  const u64 value = wave.scalar(in.sources[2].code, type);
  for (u32 index = 0; index < registers; ++index)
    broadcast(constant[index], u32(value >> 32 * (index % registers_of(type))));
  return constant.data();
}

void multiply_in_floats(Wave& wave, const Instruction& in, const Product& product) {
  Operands<float> operands;
  operands.a_places = read_factor(operands.a.data(), wave, in, 0);
  operands.b_places = read_factor(operands.b.data(), wave, in, 1);
  if (product.is_sparse) {
    operands.indices = source(wave, in, 2, 1);
    operands.first_index = cbsz(in) == 0 ? abid(in) * product.a_per_lane() : 0;
  } else if (product.a != Element::kChosen) {
    broadcast_blocks(operands, in, product);
  }
  const u32 registers = product.d_per_lane();
  std::array<Lanes, kMostPerLane> constant;
  const Lanes* c = addend(wave, in, registers, Type::kF32, constant);
  // A sum of 128 products of bytes is exact as a float, but C may not be.
  const bool is_integer = product.a == Element::kI8;
  if (is_integer) {
    std::fill_n(operands.sums.begin(), kLanes * registers, 0.0F);
  } else {
    std::memcpy(operands.sums.data(), c, registers * sizeof(Lanes));
  }
  (product.size == 4    ? fastest<accumulate<float, 4>>()
   : product.size == 16 ? widest<accumulate<float, 16>>()
                        : widest<accumulate<float, 32>>())(&operands, &product);

  const bool flushes = in.target == Target::kGfx90a && bits_of(product.a) == 16;
  std::array<Lanes, kMostPerLane> result;  // D may overlap C
  for (u32 index = 0; index < registers; ++index) {
    const float* sums = &operands.sums[kLanes * index];
    Lanes& words = result[index];
    if (is_integer) {
      for (u32 lane = 0; lane < kLanes; ++lane) words[lane] = c[index][lane] + u32(i32(sums[lane]));
    } else {
      std::memcpy(words.data(), sums, sizeof words);
    }
    if (!flushes) continue;
    for (u32& word : words) word &= (word & 0x7f800000) != 0 ? ~0U : 1U << 31;
  }
  std::copy_n(result.begin(), registers, destination(wave, in, registers));
}

// Each run of 32 steps in a row of A, or in a column of B, has a power of two, in the lane that is as many
// groups along. The instruction before this one names the register and its byte.
void read_scaled_factor(Elements<double>& to, std::array<u16, kMostDepth>& places, const Wave& wave,
                        const Instruction& in, u32 index) {
  const u64 scales = join(wave.memory->fetch(in.address - 8), wave.memory->fetch(in.address - 4));
  const u32 code = bits(scales, 40 + 9 * index, 32 + 9 * index);
  if (bits(scales, 31, 16) != bits(in.word, 31, 23) * 128 + kLoadScales || code < kFirstVgpr)
    unimplemented("scales that were not loaded from vector registers just before");
  const u32 byte = u32(bit(scales, 11 + index)) + 2 * u32(bit(scales, 59 + index));
  const Product& product = in.operation->product;
  Elements<float> unscaled;
  places = read_factor(unscaled.data(), wave, in, index);
  for (u32 step = 0; step < product.depth; ++step) {
    for (u32 line = 0; line < product.size; ++line) {
      const u32 exponent = u8(wave.vgpr(code - kFirstVgpr)[step / 32 * product.size + line] >> 8 * byte);
      const double scale = exponent == 255 ? NAN : reinterpret<double>(u64{exponent + 1023 - 127} << 52);
      to[places[step] + line] = unscaled[places[step] + line] * scale;
    }
  }
}

// A scaled factor may be out of a float's range, though its product is not.
void multiply_scaled(Wave& wave, const Instruction& in, const Product& product) {
  Operands<double> operands;
  read_scaled_factor(operands.a, operands.a_places, wave, in, 0);
  read_scaled_factor(operands.b, operands.b_places, wave, in, 1);
  const u32 registers = product.d_per_lane();
  std::array<Lanes, kMostPerLane> constant;
  const Lanes* c = addend(wave, in, registers, Type::kF32, constant);
  for (u32 at = 0; at < kLanes * registers; ++at)
    operands.sums[at] = get<float>(c + at / kLanes, at % kLanes);
  (product.size == 16 ? fastest<accumulate<double, 16>>() : fastest<accumulate<double, 32>>())(&operands,
                                                                                               &product);
  Lanes* d = destination(wave, in, registers);
  for (u32 at = 0; at < kLanes * registers; ++at) put(d + at / kLanes, at % kLanes, float(operands.sums[at]));
}

void multiply_doubles(Wave& wave, const Instruction& in, const Product& product) {
  const u32 registers = 2 * product.d_per_lane();
  std::array<Lanes, kMostPerLane> constant;
  Operands<double> operands;
  const auto read = [&](Elements<double>& to, const Lanes* from, u32 per_lane, u32 matrix) {
    const double sign = bit(blgp(in), matrix) ? -1 : 1;
    for (u32 at = 0; at < kLanes * per_lane; ++at)
      to[at] = sign * get<double>(from + at / kLanes * 2, at % kLanes);
  };
  read(operands.a, source(wave, in, 0, 2), 1, 0);
  read(operands.b, source(wave, in, 1, 2), 1, 1);
  read(operands.sums, addend(wave, in, registers, Type::kF64, constant), product.d_per_lane(), 2);
  operands.a_places = operands.b_places = places_by_depth(product, 1, 1);
  (product.size == 4 ? fastest<accumulate<double, 4>>() : fastest<accumulate<double, 16>>())(&operands,
                                                                                             &product);
  Lanes* d = destination(wave, in, registers);
  for (u32 at = 0; at < kLanes * product.d_per_lane(); ++at)
    put(d + at / kLanes * 2, at % kLanes, operands.sums[at]);
}

}  // namespace

void decode_matrix(Instruction& in) {
  const Product& product = in.operation->product;
  in.destination.index = u16(in.field(7, 0));
  for (u32 index = 0; index < 3; ++index) {
    const u32 code = in.field(40 + 9 * index, 32 + 9 * index);
    in.sources[index].code = u16(code);
    const bool may_be_constant = index == 2 && !product.is_sparse;
    if (code < kFirstVgpr && !(may_be_constant && (is_inline_integer(code) || is_inline_float(code))))
      in.refusal = "a source that is not a vector register";
  }
  if (!has_valid_modifiers(in, product)) in.refusal = "this cbsz, abid or blgp";
}

// EXEC and the rounding mode do not apply.
void multiply_matrices(Wave& wave, const Instruction& in) {
  if ((wave.mode & (kVgprIndexing | kHalfOverflowClamps)) != 0)
    unimplemented("register indexing or FP16_OVFL");
  const Product& product = in.operation->product;
  if (product.a == Element::kF64) return multiply_doubles(wave, in, product);
  if (product.a == Element::kChosen && abid(in) == 1) return multiply_scaled(wave, in, product);
  multiply_in_floats(wave, in, product);
}

}  // namespace vgpu::shader
