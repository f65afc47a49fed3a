// How the elements of a matrix are packed into a lane's registers.
#pragma once

#include "shader/operation.h"

namespace vgpu::shader {

constexpr u32 bits_of(Element element) {
  switch (element) {
    case Element::kF64:
      return 64;
    case Element::kF32:
    case Element::kXf32:
      return 32;
    case Element::kF16:
    case Element::kBf16:
      return 16;
    case Element::kFp6:
    case Element::kBf6:
      return 6;
    case Element::kFp4:
      return 4;
    default:
      return 8;
  }
}

// Writes the first `count` elements of every lane, at [64 * element + lane]. All but f64 are exact as floats.
void unpack(float* to, const Lanes* registers, u32 count, Element element, const Wave& wave);

}  // namespace vgpu::shader
