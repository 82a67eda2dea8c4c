# Stand-ins for the driver, NVRTC, cuBLAS and NCCL, under the names of the real ones. See control.h.

set(folder ${PROJECT_BINARY_DIR}/tests/simulator)
file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
math(EXPR major "${version} / 1000")

# Kernels are compiled with GCC, whose instrumentation access.c answers.
find_program(SIMULATOR_COMPILER g++ REQUIRED)
execute_process(COMMAND ${SIMULATOR_COMPILER} -dumpfullversion OUTPUT_VARIABLE compiler_version
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
configure_file(prelude.cuh ${folder}/prelude.cuh COPYONLY)

# Like the real libraries, these are never sanitized: the sanitizers cannot follow their fibers.
set(base bytes.c dtype.c file.c status.c text.c)
list(TRANSFORM base PREPEND ${PROJECT_SOURCE_DIR}/base/)
add_library(simulator_support STATIC support.c ${base})
target_include_directories(simulator_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(simulator_support SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${DLPACK_INCLUDE_DIR})
target_compile_definitions(simulator_support PRIVATE RP_VERSION="${PROJECT_VERSION}")
target_compile_options(simulator_support PUBLIC -fno-sanitize=all -O2 -fno-strict-aliasing
                       -fno-semantic-interposition)
target_link_options(simulator_support PUBLIC -fno-sanitize=all
                    LINKER:--exclude-libs,ALL,--no-undefined,-Bsymbolic)
target_link_libraries(simulator_support PUBLIC PkgConfig::XXHASH m)

add_custom_target(simulator)
function(simulated_library name version)
  add_library(simulated_${name} SHARED ${ARGN})
  target_link_libraries(simulated_${name} PRIVATE simulator_support)
  set_target_properties(simulated_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${folder})
  add_dependencies(simulator simulated_${name})
endfunction()

simulated_library(cuda 1 access.c compile.c context.c copy.c device.c graph.c memory.c module.c
                  stream.c threads.c work.c)
target_compile_definitions(simulated_cuda PRIVATE SIM_COMPILER="${SIMULATOR_COMPILER}"
                           SIM_COMPILER_VERSION="${compiler_version}")
target_link_libraries(simulated_cuda PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Kernels find the math library through the driver.
target_link_options(simulated_cuda PRIVATE LINKER:-z,nodelete,--no-as-needed)

simulated_library(nvrtc ${major} nvrtc.c)

simulated_library(cublas ${major} cublas.c gemm.c)
target_link_libraries(simulated_cublas PRIVATE simulated_cuda)
target_link_options(simulated_cublas PRIVATE LINKER:-z,nodelete)

if(NCCL_INCLUDE_DIR)
  simulated_library(nccl 2 nccl/calls.c nccl/communicator.c nccl/launch.c nccl/transfer.c)
  target_include_directories(simulated_nccl SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
  target_link_libraries(simulated_nccl PRIVATE simulated_cuda)
  target_link_options(simulated_nccl PRIVATE LINKER:-z,nodelete)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS tests/*.c)
add_executable(test-simulator ${test_sources})
target_include_directories(test-simulator PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(test-simulator SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
target_link_libraries(test-simulator PRIVATE simulated_cuda simulated_nvrtc simulated_cublas
                      PkgConfig::CRITERION Threads::Threads m)
if(NCCL_INCLUDE_DIR)
  target_sources(test-simulator PRIVATE tests/nccl/communicators.c tests/nccl/operations.c
                 tests/nccl/ranks.c)
  target_link_libraries(test-simulator PRIVATE simulated_nccl)
endif()
# An RPATH, unlike a RUNPATH, wins over real libraries in LD_LIBRARY_PATH.
target_link_options(test-simulator PRIVATE LINKER:--disable-new-dtags)
set_target_properties(test-simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME simulator COMMAND test-simulator)
set_tests_properties(simulator PROPERTIES TIMEOUT 900 ENVIRONMENT "${test_environment}")
