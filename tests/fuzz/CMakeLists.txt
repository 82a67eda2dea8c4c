file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
list(FILTER fuzz_sources EXCLUDE REGEX "/(main|test_[a-z_]+)\\.c$")
add_library(fuzz_support STATIC ${fuzz_sources})
target_link_libraries(fuzz_support PUBLIC reprise_internal)
add_dependencies(fuzz_support llvm)

add_executable(fuzz-graphs main.c)
target_link_libraries(fuzz-graphs PRIVATE fuzz_support)

# The tester's own tests: that it covers the op table, and catches a back end that is wrong.
add_executable(test-fuzz test_bounds.c test_campaign.c test_custom.c test_findings.c)
target_link_libraries(test-fuzz PRIVATE fuzz_support test_support)

# Both lie beside the other tests, where the link to the modules is.
set_target_properties(fuzz-graphs test-fuzz PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_test(NAME fuzz COMMAND test-fuzz)
add_test(NAME fuzz-graphs COMMAND fuzz-graphs --count 60 --out ${CMAKE_CURRENT_BINARY_DIR}/failures)
set_tests_properties(fuzz fuzz-graphs PROPERTIES TIMEOUT 900 ENVIRONMENT "${test_environment}")
