cmake_minimum_required(VERSION 3.22)
project(example C)

find_package(Reprise 0.1 REQUIRED)
add_executable(example example.c)
target_link_libraries(example PRIVATE Reprise::reprise)
