# cmake -S examples/lld-host -B build -DCMAKE_PREFIX_PATH="ARCHIVE;LLVM" && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(lld-host CXX)

find_package(probelink 0.1 CONFIG REQUIRED)
# lld's own CMake package wants every part of LLVM installed, so only what is needed is looked for.
find_path(LLD_INCLUDE_DIR lld/Common/Driver.h REQUIRED)
find_library(LLD_MACHO lldMachO REQUIRED)
find_library(LLD_COMMON lldCommon REQUIRED)
find_library(LLVM_LIBRARY LLVM REQUIRED)

add_executable(lld-host main.cpp)
# The benchmark's peer: the same program without the pass.
add_executable(lld-bare EXCLUDE_FROM_ALL main.cpp)
target_compile_definitions(lld-bare PRIVATE WITHOUT_PROBELINK)

foreach(program lld-host lld-bare)
  target_compile_features(${program} PRIVATE cxx_std_17)
  target_compile_options(${program} PRIVATE -O2 -Wall -Wextra)
  target_include_directories(${program} SYSTEM PRIVATE ${LLD_INCLUDE_DIR})
  target_link_libraries(${program} PRIVATE probelink::static ${LLD_MACHO} ${LLD_COMMON} ${LLVM_LIBRARY} z zstd)
endforeach()
