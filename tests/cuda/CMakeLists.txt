# A test runs on the simulated GPU if it depends on the target `simulator` and has this environment.
add_subdirectory(simulator)
set(simulator_environment LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/simulator)
