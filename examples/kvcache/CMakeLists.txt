cmake_minimum_required(VERSION 3.21)
project(kvcache C)

find_package(hip REQUIRED)

add_library(kv kv.c)
target_link_libraries(kv PUBLIC hip::host)

enable_testing()
add_executable(test_kv test_kv.c)
target_link_libraries(test_kv PRIVATE kv)
foreach(name blocks_are_lent_again share)
  add_test(NAME ${name} COMMAND test_kv ${name})
endforeach()
