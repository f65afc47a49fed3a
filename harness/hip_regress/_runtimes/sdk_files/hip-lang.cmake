# What enable_language(HIP) asks of a ROCm. A build folder remembers this file, so the release is the current one.
if(NOT TARGET hip-lang::device)
  add_library(hip-lang::device INTERFACE IMPORTED)
  set_target_properties(hip-lang::device PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "$<$<COMPILE_LANGUAGE:HIP>:$ENV{HIP_REGRESS_SDK}/include>"
    INTERFACE_LINK_LIBRARIES "$ENV{HIP_REGRESS_SDK}/lib/libamdhip64.so"
    INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:HIP>:--hip-link>")
endif()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
