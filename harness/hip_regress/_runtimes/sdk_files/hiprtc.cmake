get_filename_component(_tree "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET hiprtc::hiprtc)
  add_library(hiprtc::hiprtc SHARED IMPORTED)
  set_target_properties(hiprtc::hiprtc PROPERTIES
    IMPORTED_LOCATION "${_tree}/lib/libhiprtc.so"
    IMPORTED_SONAME libhiprtc.so.@MAJOR@
    INTERFACE_INCLUDE_DIRECTORIES "${_tree}/include")
endif()
