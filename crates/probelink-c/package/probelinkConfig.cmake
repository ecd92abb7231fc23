# Defines probelink::shared and probelink::static, wherever this installation has been moved to.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

if(NOT TARGET probelink::shared)
  get_filename_component(_probelink_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(probelink::shared SHARED IMPORTED)
  set_target_properties(probelink::shared PROPERTIES
    IMPORTED_LOCATION "${_probelink_prefix}/@SHARED_DIRECTORY@/@SONAME@"
    IMPORTED_SONAME "@SONAME@"
    INTERFACE_INCLUDE_DIRECTORIES "${_probelink_prefix}/include")
  if(WIN32)
    set_target_properties(probelink::shared PROPERTIES IMPORTED_IMPLIB "${_probelink_prefix}/lib/libprobelink.dll.a")
  endif()
  add_library(probelink::static STATIC IMPORTED)
  set_target_properties(probelink::static PROPERTIES
    IMPORTED_LOCATION "${_probelink_prefix}/lib/libprobelink.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_probelink_prefix}/include"
    INTERFACE_LINK_LIBRARIES "Threads::Threads;@LIBRARIES@")
  unset(_probelink_prefix)
endif()
