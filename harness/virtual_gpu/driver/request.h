// One ioctl.
#pragma once

#include <linux/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/errors.h"

namespace vgpu {

class Request {
 public:
  Request(unsigned code, void* argument) : code_(code), argument_(argument) {}

  char type() const { return static_cast<char>(_IOC_TYPE(code_)); }
  unsigned number() const { return _IOC_NR(code_); }

  // Calls `owner.method` on a copy of the argument. As in the kernel, a caller built against a shorter or
  // longer layout is served, unless it sets a field that ours lacks. The copy goes back even after a refusal.
  template <typename Owner, typename Method, typename Arguments>
  void answer(Owner& owner, void (Method::*method)(Arguments&)) const {
    answer<Arguments>([&](Arguments& arguments) { (owner.*method)(arguments); });
  }

  template <typename Arguments, typename Handler>
  void answer(Handler handler) const {
    require(argument_ != nullptr, EFAULT);
    Arguments arguments{};
    const std::size_t size = std::min<std::size_t>(sizeof arguments, _IOC_SIZE(code_));
    if ((_IOC_DIR(code_) & _IOC_WRITE) != 0) {
      std::memcpy(&arguments, argument_, size);
      refuse_later_fields(size);
    }
    try {
      handler(arguments);
    } catch (const Refusal&) {
      copy_back(&arguments, size);
      throw;
    }
    copy_back(&arguments, size);
  }

 private:
  void refuse_later_fields(std::size_t known) const {
    for (std::size_t offset = known; offset < _IOC_SIZE(code_); ++offset) {
      if (static_cast<const char*>(argument_)[offset] != 0)
        unimplemented(format("byte %zu of %s ioctl %#04x", offset, type() == 'K' ? "KFD" : "DRM", number()));
    }
  }

  void copy_back(const void* arguments, std::size_t size) const {
    if ((_IOC_DIR(code_) & _IOC_READ) != 0) std::memcpy(argument_, arguments, size);
  }

  unsigned code_;
  void* argument_;
};

}  // namespace vgpu
