# find_package(hip), with the targets and variables of AMD's package. That one cannot serve: it needs the
# compilers' packages, which are large, and it names the libraries of one build.
get_filename_component(HIP_PACKAGE_PREFIX_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(ROCM_PATH "${HIP_PACKAGE_PREFIX_DIR}")
set(HIP_PLATFORM amd)
set(HIP_RUNTIME rocclr)
set(HIP_COMPILER clang)
foreach(_spelling hip HIP)
  set(${_spelling}_INCLUDE_DIR "${ROCM_PATH}/include")
  set(${_spelling}_INCLUDE_DIRS "${ROCM_PATH}/include")
  set(${_spelling}_LIB_INSTALL_DIR "${ROCM_PATH}/lib")
  set(${_spelling}_BIN_INSTALL_DIR "${ROCM_PATH}/bin")
  set(${_spelling}_HIPCC_EXECUTABLE "${ROCM_PATH}/bin/hipcc")
  set(${_spelling}_HIPCONFIG_EXECUTABLE "${ROCM_PATH}/bin/hipconfig")
  set(${_spelling}_LIBRARY hip::host hip::device)
  set(${_spelling}_LIBRARIES hip::host hip::device)
endforeach()
if(TARGET hip::amdhip64)
  return()
endif()

add_library(hip::amdhip64 SHARED IMPORTED)
set_target_properties(hip::amdhip64 PROPERTIES
  IMPORTED_LOCATION "${ROCM_PATH}/lib/libamdhip64.so"
  IMPORTED_SONAME libamdhip64.so.@MAJOR@
  INTERFACE_INCLUDE_DIRECTORIES "${ROCM_PATH}/include")

add_library(hip::host INTERFACE IMPORTED)
set_target_properties(hip::host PROPERTIES
  INTERFACE_LINK_LIBRARIES hip::amdhip64
  INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1)

if(GPU_TARGETS)
  set(_gpus ${GPU_TARGETS})
elseif(AMDGPU_TARGETS)
  set(_gpus ${AMDGPU_TARGETS})
else()
  string(REPLACE "," ";" _gpus "$ENV{HCC_AMDGPU_TARGET}")
endif()
list(TRANSFORM _gpus PREPEND --offload-arch=)
add_library(hip::device INTERFACE IMPORTED)
set_target_properties(hip::device PROPERTIES
  INTERFACE_LINK_LIBRARIES hip::host
  INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:-xhip;${_gpus}>"
  INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:CXX>:--hip-link;${_gpus}>")
