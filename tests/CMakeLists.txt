file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC reprise_internal PkgConfig::CRITERION)
add_dependencies(test_support llvm)
target_compile_definitions(test_support PUBLIC
  RP_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data" RP_TEST_PROGRAMS="${PROJECT_BINARY_DIR}/bin")

# Modules are looked for beside the code that loads them, which here is each test program.
file(CREATE_LINK ../lib/reprise ${CMAKE_CURRENT_BINARY_DIR}/reprise SYMBOLIC)

# Without these settings a sanitizer's finding in a test exits 0. GCC 12's sanitizers misread the
# thread-local storage of a loaded module now and then, and crash, unless they are told not to watch it.
set(test_environment REPRISE_CACHE=off UBSAN_OPTIONS=halt_on_error=1:abort_on_error=1
    TSAN_OPTIONS=halt_on_error=1:intercept_tls_get_addr=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/model/tsan.supp
    ASAN_OPTIONS=abort_on_error=1:allocator_may_return_null=1:intercept_tls_get_addr=0)

# Open MPI's ranks stay on this machine, may outnumber its cores, and may be root's.
list(APPEND test_environment OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
     OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)

# One program for each folder of tests. Its suites all have one timeout, or Criterion leaks.
foreach(folder base graph cache compiler engine server capture bundle tools)
  file(GLOB test_sources CONFIGURE_DEPENDS ${folder}/*.c)
  if(test_sources)
    add_executable(test-${folder} ${test_sources})
    target_link_libraries(test-${folder} PRIVATE test_support)
    set_target_properties(test-${folder} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_test(NAME ${folder} COMMAND test-${folder})
    set_tests_properties(${folder} PROPERTIES TIMEOUT 900 ENVIRONMENT "${test_environment}")
  endif()
endforeach()

add_dependencies(test-tools programs)
find_program(MPIRUN mpirun)
if(MPI_FOUND AND MPIRUN)
  target_compile_definitions(test-tools PRIVATE RP_TEST_MPIRUN="${MPIRUN}")
else()
  message(STATUS "No MPI, or no mpirun: ranks are not tested under it")
endif()

add_subdirectory(bundle/aarch64)
add_subdirectory(fuzz)
add_subdirectory(libfuzzer)
add_subdirectory(ranks)
if(with_cuda)
  add_subdirectory(cuda)
endif()

add_executable(test-model model/main.c model/moves.c)
target_link_libraries(test-model PRIVATE reprise_internal)
add_dependencies(test-model llvm)
set_target_properties(test-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME model COMMAND test-model)
set_tests_properties(model PROPERTIES TIMEOUT 900 ENVIRONMENT "${test_environment}")

# Criterion does not start under ThreadSanitizer.
add_custom_target(threaded-tests)
add_dependencies(threaded-tests test-model test-ranks)

# The tests of install/ build this against an installed copy. Here it gets flags for clang-tidy.
add_library(install-example OBJECT EXCLUDE_FROM_ALL install/example/example.c)
target_link_libraries(install-example PRIVATE reprise)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  add_executable(test-headers capture/headers.cc)
  target_link_libraries(test-headers PRIVATE reprise)
  target_compile_options(test-headers PRIVATE -Wpedantic)
  set_target_properties(test-headers PROPERTIES CXX_STANDARD 11
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME headers COMMAND test-headers)
else()
  message(STATUS "No C++ compiler: the public headers are not tested as C++")
endif()
