cmake_minimum_required(VERSION 3.16)
project(shop C)

find_program(DTRACE dtrace REQUIRED NO_CMAKE_FIND_ROOT_PATH)
add_custom_command(OUTPUT shop.h DEPENDS shop.d VERBATIM
                   COMMAND ${DTRACE} -h -s ${CMAKE_CURRENT_SOURCE_DIR}/shop.d -o shop.h)
add_executable(shop shop.c shop.h)
target_include_directories(shop PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
