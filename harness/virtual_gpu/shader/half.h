// IEEE half precision. Arithmetic happens in double, which is wide enough that only the last rounding counts.
#pragma once

#include "shader/lanes.h"

namespace vgpu::shader {

class Half {
 public:
  Half(double value) : Half(rounded(value, false)) {}
  operator double() const;

  static Half from_bits(u16 bits) {
    Half half;
    half.bits_ = bits;
    return half;
  }
  static Half rounded(double value, bool toward_zero);
  [[nodiscard]] u16 bits() const { return bits_; }

 private:
  Half() = default;
  u16 bits_ = 0;
};

}  // namespace vgpu::shader
