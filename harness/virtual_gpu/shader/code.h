// A kernel's code, decoded as it is reached. Each dispatch starts afresh: the code may have been replaced.
#pragma once

#include <unordered_map>

#include "shader/decode.h"

namespace vgpu::shader {

// An instruction, linked to those that have followed it.
struct Step {
  Instruction instruction;
  Step* next = nullptr;
  Step* target = nullptr;
};

class Code {
 public:
  Code(Target target, AddressSpace& memory) : target_(target), memory_(memory) {}

  Step* at(u64 address) {
    const auto known = steps_.find(address);
    if (known != steps_.end()) return &known->second;
    return &steps_.emplace(address, Step{decode(target_, memory_, address)}).first->second;
  }

  Step* after(Step& step) {
    if (step.next == nullptr) step.next = at(step.instruction.end());
    return step.next;
  }

  Step* jump(Step& from, u64 address) {
    if (from.target == nullptr || from.target->instruction.address != address) from.target = at(address);
    return from.target;
  }

 private:
  Target target_;
  AddressSpace& memory_;
  std::unordered_map<u64, Step> steps_;
};

}  // namespace vgpu::shader
