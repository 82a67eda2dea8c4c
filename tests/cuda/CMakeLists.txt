# A test runs on the simulated GPU if it depends on the target `simulator` and has this environment.
add_subdirectory(simulator)
set(simulator_environment LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/simulator)

add_library(test_workloads STATIC ${PROJECT_SOURCE_DIR}/tools/bench/workloads.c
  ${PROJECT_SOURCE_DIR}/tools/examples/gpt/model.c ${PROJECT_SOURCE_DIR}/tools/common/random.c
  ${PROJECT_SOURCE_DIR}/tools/common/recording.c)
target_include_directories(test_workloads PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(test_workloads PUBLIC test_support)

file(GLOB test_sources CONFIGURE_DEPENDS *.c)
add_executable(test-cuda ${test_sources})
target_link_libraries(test-cuda PRIVATE test_workloads)
add_dependencies(test-cuda simulator)
add_dependencies(test-tools simulator)
set_target_properties(test-cuda PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# simulated_test(NAME [ENVIRONMENT SETTING...] COMMAND WORD...)
function(simulated_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "ENVIRONMENT;COMMAND")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 ENVIRONMENT
    "${test_environment};${simulator_environment};REPRISE_TEST_DEVICE=cuda:0;${test_ENVIRONMENT}")
endfunction()

set(compiled_tests "*/*_on_*compiled")
set(sources ${CMAKE_CURRENT_BINARY_DIR}/sources)
simulated_test(cuda COMMAND test-cuda)
simulated_test(cuda-engine COMMAND test-engine --filter ${compiled_tests})
simulated_test(cuda-model COMMAND test-model 1 1 cuda:0)

add_executable(gpu-probe toolkit/probe.c)
target_link_libraries(gpu-probe PRIVATE reprise_internal)
set_target_properties(gpu-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# With the libcuda.so.1 of FOLDER, the probe gives that reason.
function(test_driver name folder reason)
  add_test(NAME cuda-${name} COMMAND gpu-probe)
  set_tests_properties(cuda-${name} PROPERTIES PASS_REGULAR_EXPRESSION "no GPU to test on: .*${reason}"
                       ENVIRONMENT "${test_environment};LD_LIBRARY_PATH=${folder}")
endfunction()

file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/no-driver/libcuda.so.1 "")
test_driver(no-driver ${CMAKE_CURRENT_BINARY_DIR}/no-driver "cuda:0: there is no NVIDIA driver")
test_driver(only-simulated ${PROJECT_BINARY_DIR}/tests/simulator "only simulated")
if(EXISTS ${cuda_libraries}/stubs/libcuda.so)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stub)
  file(CREATE_LINK ${cuda_libraries}/stubs/libcuda.so ${CMAKE_CURRENT_BINARY_DIR}/stub/libcuda.so.1
       SYMBOLIC)
  test_driver(stub-driver ${CMAKE_CURRENT_BINARY_DIR}/stub "the toolkit's stub")
endif()

# Generated kernels are never sanitized, so a sanitized build leaves out what tests only them.
if(REPRISE_SANITIZE)
  return()
endif()

simulated_test(cuda-fuzz-graphs
  COMMAND fuzz-graphs --target cuda:0 --count 40 --out ${CMAKE_CURRENT_BINARY_DIR}/failures)
simulated_test(cuda-engine-reversed ENVIRONMENT REPRISE_SIMULATOR_ORDER=reverse
  COMMAND test-engine --filter ${compiled_tests})
simulated_test(cuda-capture ENVIRONMENT REPRISE_SIMULATOR_SOURCES=${sources}
  COMMAND test-capture --filter ${compiled_tests})
simulated_test(cuda-capture-reversed ENVIRONMENT REPRISE_SIMULATOR_ORDER=reverse
  COMMAND test-capture --filter ${compiled_tests})

find_library(NVRTC_LIBRARY NAMES nvrtc libnvrtc.so.${cuda_major} HINTS ${cuda_libraries} REQUIRED)
add_executable(test-nvrtc toolkit/nvrtc.c)
target_link_libraries(test-nvrtc PRIVATE test_workloads ${NVRTC_LIBRARY})
target_compile_definitions(test-nvrtc PRIVATE RP_TEST_SOURCES="${sources}")
set_target_properties(test-nvrtc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# Its three architectures are compiled side by side, however few cores there are.
add_test(NAME nvrtc COMMAND test-nvrtc --jobs 3)
add_test(NAME cuda-forget-sources COMMAND ${CMAKE_COMMAND} -E rm -rf ${sources})
set_tests_properties(cuda-forget-sources PROPERTIES FIXTURES_SETUP no_sources)
set_tests_properties(cuda-capture PROPERTIES FIXTURES_REQUIRED no_sources FIXTURES_SETUP sources)
set_tests_properties(nvrtc PROPERTIES TIMEOUT 1200 ENVIRONMENT "${test_environment}"
                     FIXTURES_REQUIRED sources)
