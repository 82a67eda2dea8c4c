cmake_minimum_required(VERSION 3.22)
project(reprise VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Record tensor graphs, compile them, and replay them here or on a server")

option(REPRISE_WERROR "Treat warnings as errors" OFF)
option(REPRISE_TESTS "Build the tests" ON)
option(REPRISE_LLVM "Build the CPU's code generator; without it the CPU runs only bundles" ON)
option(REPRISE_CUDA "Build the CUDA back end if the toolkit's headers are found" ON)
option(REPRISE_MPI "Build the MPI module if pkg-config finds an MPI" ON)
set(REPRISE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Asserts state our own invariants, cost little, and stay on.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -ffp-contract=off
                    $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes> $<$<BOOL:${REPRISE_WERROR}>:-Werror>)
if(REPRISE_SANITIZE)
  add_compile_options(-fsanitize=${REPRISE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${REPRISE_SANITIZE})
endif()

find_package(Threads REQUIRED)
include(tools/cmake/dependencies.cmake)

# The driver, NVRTC and cuBLAS are loaded at run time, so building takes only their headers.
set(with_cuda OFF)
if(REPRISE_CUDA)
  find_path(CUDA_INCLUDE_DIR nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
            PATH_SUFFIXES include)
  if(EXISTS ${CUDA_INCLUDE_DIR}/cuda.h AND EXISTS ${CUDA_INCLUDE_DIR}/cublas_v2.h)
    set(with_cuda ON)
    file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h cuda_major REGEX "^#define CUDA_VERSION ")
    string(REGEX REPLACE "[^0-9]*([0-9]+)[0-9][0-9][0-9].*" "\\1" cuda_major "${cuda_major}")
    get_filename_component(cuda_libraries ${CUDA_INCLUDE_DIR}/../lib ABSOLUTE)
    if(EXISTS ${cuda_libraries}64)
      string(APPEND cuda_libraries 64)
    endif()
    find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDA_INCLUDE_DIR} ENV NCCL_HOME PATH_SUFFIXES include)
    if(NOT NCCL_INCLUDE_DIR)
      message(STATUS "No nccl.h: building without collectives on CUDA (set NCCL_HOME to add them)")
    endif()
  else()
    message(STATUS "No CUDA headers: building without the CUDA back end (set CUDA_HOME to add it)")
  endif()
endif()

# What the library's sources are compiled against and linked with.
add_library(reprise_dependencies INTERFACE)
target_include_directories(reprise_dependencies INTERFACE . include)
target_include_directories(reprise_dependencies SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})
target_link_libraries(reprise_dependencies INTERFACE
  PkgConfig::XXHASH PkgConfig::JANSSON PkgConfig::CRYPTO PkgConfig::SQLITE PkgConfig::WEBSOCKETS
  Threads::Threads m ${CMAKE_DL_LIBS})

if(with_cuda)
  target_include_directories(reprise_dependencies SYSTEM INTERFACE ${CUDA_INCLUDE_DIR})
  target_compile_definitions(reprise_dependencies INTERFACE
    RP_CUDA_MAJOR="${cuda_major}" RP_CUDA_LIBRARIES="${cuda_libraries}")
endif()
if(with_cuda AND NCCL_INCLUDE_DIR)
  get_filename_component(nccl_libraries ${NCCL_INCLUDE_DIR}/../lib ABSOLUTE)
  target_include_directories(reprise_dependencies SYSTEM INTERFACE ${NCCL_INCLUDE_DIR})
  target_compile_definitions(reprise_dependencies INTERFACE RP_NCCL_LIBRARIES="${nccl_libraries}")
endif()

# Cached plans and kernels are keyed by everything that they are made from.
file(GLOB_RECURSE compiler_files CONFIGURE_DEPENDS base/*.[ch] graph/*.[ch] compiler/*.[ch]
     compiler/*.cuh)
add_custom_command(OUTPUT compiler_hash.c DEPENDS ${compiler_files} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=compiler_hash.c "-DSOURCES=${compiler_files}"
          -DSALT=${llvm_version}-${cuda_major}
          -P ${PROJECT_SOURCE_DIR}/tools/cmake/hash_sources.cmake)

add_custom_command(OUTPUT cuda_prelude.c DEPENDS compiler/cuda/prelude.cuh VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=cuda_prelude.c -DNAME=rp_cuda_prelude
          -DSOURCE=${PROJECT_SOURCE_DIR}/compiler/cuda/prelude.cuh
          -P ${PROJECT_SOURCE_DIR}/tools/cmake/embed_text.cmake)

file(GLOB sources CONFIGURE_DEPENDS base/*.c graph/*.c cache/*.c compiler/*.c compiler/cuda/*.c
     engine/*.c engine/audit/*.c engine/collective/*.c engine/cpu/*.c engine/reference/*.c
     server/*.c capture/*.c)
if(with_cuda)
  file(GLOB cuda_sources CONFIGURE_DEPENDS engine/cuda/*.c)
  if(NOT NCCL_INCLUDE_DIR)
    list(FILTER cuda_sources EXCLUDE REGEX "/nccl[a-z_]*\\.c$")
  endif()
endif()
add_library(reprise_objects OBJECT ${sources} ${cuda_sources} compiler_hash.c cuda_prelude.c)
target_link_libraries(reprise_objects PUBLIC reprise_dependencies)
target_compile_definitions(reprise_objects PRIVATE RP_VERSION="${PROJECT_VERSION}" RP_NO_LOCATIONS)
# The library calls its own public functions all the time, and need not look them up.
target_compile_options(reprise_objects PRIVATE -fno-semantic-interposition)

add_library(reprise SHARED $<TARGET_OBJECTS:reprise_objects>)
target_include_directories(reprise PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(reprise PRIVATE reprise_dependencies)
target_link_options(reprise PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(reprise PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# The same code with its internals in reach, for the modules and the tests.
add_library(reprise_internal STATIC $<TARGET_OBJECTS:reprise_objects>)
target_link_libraries(reprise_internal PUBLIC reprise_dependencies)

# The code generator, which the library loads from a folder beside itself when a kernel is missing.
if(REPRISE_LLVM)
  file(GLOB llvm_sources CONFIGURE_DEPENDS compiler/llvm/*.c)
  add_library(llvm MODULE ${llvm_sources})
  target_include_directories(llvm SYSTEM PRIVATE ${llvm_includedir})
  # By its real path, which on Debian is in a system folder, and so adds none to search at run time.
  file(REAL_PATH ${llvm_libfiles} llvm_library)
  target_link_libraries(llvm PRIVATE reprise_internal ${llvm_library})
  target_link_options(llvm PRIVATE LINKER:--exclude-libs,ALL,--as-needed)
  set_target_properties(llvm PROPERTIES PREFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/reprise)
endif()

# Loaded in a process that mpirun has started, and in no other.
if(REPRISE_MPI)
  pkg_search_module(MPI IMPORTED_TARGET QUIET mpi-c ompi-c mpich)
endif()
if(MPI_FOUND)
  add_library(mpi_module MODULE engine/collective/mpi/module.c)
  target_compile_definitions(mpi_module PRIVATE RP_VERSION="${PROJECT_VERSION}")
  target_include_directories(mpi_module SYSTEM PRIVATE ${MPI_INCLUDE_DIRS})
  list(GET MPI_LINK_LIBRARIES 0 mpi_library)
  file(REAL_PATH ${mpi_library} mpi_library)
  target_link_libraries(mpi_module PRIVATE reprise_internal ${mpi_library})
  target_link_options(mpi_module PRIVATE LINKER:--exclude-libs,ALL,--as-needed)
  set_target_properties(mpi_module PROPERTIES PREFIX "" OUTPUT_NAME mpi
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/reprise)
elseif(REPRISE_MPI)
  message(STATUS "No MPI: building without ranks under mpirun (libopenmpi-dev adds them)")
endif()

# Every module that the library may load.
set(modules "")
get_directory_property(top_targets BUILDSYSTEM_TARGETS)
foreach(target IN LISTS top_targets)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL MODULE_LIBRARY)
    list(APPEND modules ${target})
  endif()
endforeach()

add_subdirectory(tools)
include(tools/package/install.cmake)

if(REPRISE_TESTS AND NOT REPRISE_LLVM)
  message(STATUS "The tests compile kernels, so a build without LLVM has none")
elseif(REPRISE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
