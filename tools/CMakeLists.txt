# The programs see what any user sees: the public headers and libreprise.so.
file(GLOB common_sources CONFIGURE_DEPENDS common/*.c)
add_library(tools_common STATIC ${common_sources})
target_include_directories(tools_common PUBLIC .)
target_link_libraries(tools_common PUBLIC reprise PkgConfig::JANSSON m)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(reprise-cli ${cli_sources})
set_target_properties(reprise-cli PROPERTIES OUTPUT_NAME reprise)
target_link_libraries(reprise-cli PRIVATE tools_common)

# pip installs only that one.
if(SKBUILD)
  return()
endif()

file(GLOB fashion_sources CONFIGURE_DEPENDS examples/fashion/*.c)
add_executable(train-fashion ${fashion_sources})
target_link_libraries(train-fashion PRIVATE tools_common PkgConfig::ZLIB)

file(GLOB gpt_sources CONFIGURE_DEPENDS examples/gpt/*.c)
add_executable(train-gpt ${gpt_sources})
target_link_libraries(train-gpt PRIVATE tools_common)

add_library(loader-plugin MODULE examples/loader_plugin.c)
set_target_properties(loader-plugin PROPERTIES PREFIX "")
target_link_libraries(loader-plugin PRIVATE reprise)

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.c)
add_executable(reprise-bench ${bench_sources} examples/gpt/model.c)
target_link_libraries(reprise-bench PRIVATE tools_common)

if(MPI_FOUND)
  add_executable(reprise-bench-ranks bench/ranks/main.c bench/workloads.c examples/gpt/model.c)
  target_link_libraries(reprise-bench-ranks PRIVATE tools_common PkgConfig::MPI)
  add_dependencies(reprise-bench reprise-bench-ranks)
endif()

# Everything but the tests: these programs, and the modules that the library loads.
add_custom_target(programs)
add_dependencies(programs reprise-cli train-fashion train-gpt loader-plugin reprise-bench
                 ${modules})
