file(GLOB test_sources CONFIGURE_DEPENDS *.c)
add_executable(test-ranks ${test_sources})
target_link_libraries(test-ranks PRIVATE reprise_internal)
add_dependencies(test-ranks ${modules})
set_target_properties(test-ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# ranks_test(NAME [ENVIRONMENT SETTING...] COMMAND WORD...). They share their kernels.
function(ranks_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "ENVIRONMENT;COMMAND")
  add_test(NAME ranks-${name} COMMAND ${test_COMMAND})
  set_tests_properties(ranks-${name} PROPERTIES TIMEOUT 900 ENVIRONMENT
    "${test_environment};REPRISE_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels.db;${test_ENVIRONMENT}")
endfunction()

if(REPRISE_SANITIZE)
  set(sizes 3)
else()
  set(sizes 1 2 3 4)
endif()

foreach(size IN LISTS sizes)
  ranks_test(shared-${size} COMMAND test-ranks cpu ${size})
endforeach()
ranks_test(shared-silent COMMAND test-ranks cpu 3 silent)
ranks_test(reference COMMAND test-ranks reference 3)
ranks_test(served COMMAND test-ranks --served cpu 3)

if(MPI_FOUND AND MPIRUN)
  set(settings LSAN_OPTIONS=detect_leaks=0) # Open MPI leaks.
  foreach(size IN LISTS sizes)
    ranks_test(mpi-${size} ENVIRONMENT ${settings}
               COMMAND ${MPIRUN} -n ${size} $<TARGET_FILE:test-ranks> cpu world)
  endforeach()
  ranks_test(mpi-silent ENVIRONMENT ${settings} OMPI_MCA_orte_allowed_exit_without_sync=1
             COMMAND ${MPIRUN} -n 2 $<TARGET_FILE:test-ranks> cpu world silent)
endif()

if(with_cuda AND NCCL_INCLUDE_DIR)
  add_dependencies(test-ranks simulator)
  set(settings LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/simulator REPRISE_SIMULATOR_DEVICES=4
      REPRISE_SIMULATOR_QUERY_RUNS=1)
  foreach(size IN LISTS sizes)
    ranks_test(nccl-${size} ENVIRONMENT ${settings} COMMAND test-ranks cuda ${size})
  endforeach()
  ranks_test(nccl-silent ENVIRONMENT ${settings} COMMAND test-ranks cuda 2 silent)
  ranks_test(nccl-served ENVIRONMENT ${settings}
             COMMAND test-ranks --served cuda 2 requests calls follow-one failed-step)
endif()
