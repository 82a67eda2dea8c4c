# The runner of aarch64 kernels: the engine's loader and little else, built with a cross compiler.
find_program(QEMU_AARCH64 NAMES qemu-aarch64 qemu-aarch64-static)
find_program(AARCH64_CC aarch64-linux-gnu-gcc)
set(runner ${CMAKE_CURRENT_BINARY_DIR}/runner)
set(qemu "")

if(QEMU_AARCH64 AND AARCH64_CC)
  set(qemu ${QEMU_AARCH64})
  set(runner_sources tests/bundle/aarch64/runner.c engine/cpu/loader.c engine/cpu/machine.c
      base/bytes.c base/file.c base/status.c base/text.c)
  list(TRANSFORM runner_sources PREPEND ${PROJECT_SOURCE_DIR}/)
  add_custom_command(OUTPUT ${runner} DEPENDS ${runner_sources} script.h VERBATIM
    COMMAND ${AARCH64_CC} -std=gnu11 -O1 -static -Wall -Wextra -D_GNU_SOURCE
            "-DRP_VERSION=\"${PROJECT_VERSION}\"" -I${PROJECT_SOURCE_DIR}
            -I${PROJECT_SOURCE_DIR}/include ${runner_sources} -lm -o ${runner})
  add_custom_target(aarch64-runner DEPENDS ${runner})
  add_dependencies(test-bundle aarch64-runner)
else()
  message(STATUS "No qemu-aarch64 or no aarch64-linux-gnu-gcc: aarch64 code is not run in the tests")
endif()

# Never built: it gives the linter a command for the file.
add_library(aarch64-runner-source OBJECT EXCLUDE_FROM_ALL runner.c)
target_link_libraries(aarch64-runner-source PRIVATE reprise_dependencies)

target_compile_definitions(test-bundle PRIVATE RP_TEST_QEMU="${qemu}"
                           RP_TEST_AARCH64_RUNNER="${runner}")
