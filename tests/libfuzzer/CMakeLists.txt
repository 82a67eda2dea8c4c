# The libFuzzer targets, which run.sh runs. Only clang instruments code for libFuzzer, so it compiles
# the code under test a second time; the rest comes from this build as it is.
option(REPRISE_FUZZ_OPTIMIZE "Optimize the libFuzzer targets: slow to build, fast to run" OFF)
set(REPRISE_FUZZ_CLANG clang-14 CACHE STRING "The compiler of the libFuzzer targets")
if(REPRISE_SANITIZE)
  return()
endif()

function(instrument target)
  set(launcher ${CMAKE_CURRENT_SOURCE_DIR}/clang.sh ${REPRISE_FUZZ_CLANG})
  set(sanitizers -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON
    C_COMPILER_LAUNCHER "${launcher}" C_LINKER_LAUNCHER "${launcher}"
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/reprise)
  target_compile_options(${target} PRIVATE ${sanitizers} -gline-tables-only -fno-omit-frame-pointer
                         -Wno-missing-field-initializers $<IF:$<BOOL:${REPRISE_FUZZ_OPTIMIZE}>,-O1,-O0>)
  target_link_options(${target} PRIVATE ${sanitizers})
  target_link_libraries(${target} PRIVATE reprise_dependencies)
endfunction()

# add_code_under_test(NAME PATTERN...). The linter is to see each of these files only once.
function(add_code_under_test name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${files})
  instrument(${name})
  target_compile_definitions(${name} PRIVATE RP_VERSION="${PROJECT_VERSION}" RP_NO_LOCATIONS)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

add_code_under_test(fuzzed_base base/*.c)
add_code_under_test(fuzzed_protocol server/protocol.c)
add_code_under_test(fuzzed_loader engine/cpu/loader.c engine/cpu/machine.c)
add_code_under_test(fuzzed_compiler graph/*.c compiler/*.c compiler/cuda/*.c engine/frame.c
                    engine/cpu/instance.c engine/reference/*.c)
add_code_under_test(fuzzed_generator compiler/llvm/*.c)
target_include_directories(fuzzed_generator SYSTEM PRIVATE ${llvm_includedir})

add_library(fuzzed_llvm MODULE)
instrument(fuzzed_llvm)
target_link_libraries(fuzzed_llvm PRIVATE fuzzed_generator reprise_internal ${llvm_library})
target_link_options(fuzzed_llvm PRIVATE LINKER:--exclude-libs,ALL,--as-needed)
set_target_properties(fuzzed_llvm PROPERTIES PREFIX "" OUTPUT_NAME llvm)

# What steers the fuzzer is the coverage of the code under test, not that of the harness.
function(add_harness name)
  add_library(${name} OBJECT ${ARGN})
  instrument(${name})
  target_compile_options(${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  target_compile_definitions(${name} PRIVATE RP_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
endfunction()

add_harness(harness harness.c)
add_harness(harness_tensor_files tensor_files.c)
add_harness(harness_graphs graph_edits.c graph_mutator.c graph_trials.c)

add_custom_target(fuzzers)
add_dependencies(fuzzers fuzzed_llvm)

function(add_fuzzer name)
  add_harness(harness_${name} ${name}.c)
  add_executable(fuzzer-${name})
  instrument(fuzzer-${name})
  target_link_libraries(fuzzer-${name} PRIVATE harness_${name} harness fuzzed_base ${ARGN} fuzz_support)
  target_link_options(fuzzer-${name} PRIVATE -fsanitize=fuzzer LINKER:--as-needed)
  add_dependencies(fuzzers fuzzer-${name})
endfunction()

add_fuzzer(message fuzzed_protocol)
add_fuzzer(npy harness_tensor_files)
add_fuzzer(safetensors harness_tensor_files)
add_fuzzer(object fuzzed_loader)
add_fuzzer(graph fuzzed_compiler harness_graphs)
add_fuzzer(compiled fuzzed_compiler harness_graphs)
target_link_options(fuzzer-object PRIVATE LINKER:--wrap=mmap,--wrap=mprotect,--wrap=munmap)
