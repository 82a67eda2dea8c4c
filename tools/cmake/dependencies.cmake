# Finds what building takes. One error names all that is missing, with the command that installs it.
set(missing_things "")
set(missing_packages "")

macro(note_missing thing debian_package)
  list(APPEND missing_things "${thing}")
  list(APPEND missing_packages ${debian_package})
endmacro()

# Defines the target PkgConfig::<name>.
macro(need_library name module debian_package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} IMPORTED_TARGET ${module})
  endif()
  if(NOT ${name}_FOUND)
    note_missing(${module} ${debian_package})
  endif()
endmacro()

find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
  note_missing(pkg-config pkg-config)
endif()
need_library(XXHASH libxxhash libxxhash-dev)
need_library(JANSSON jansson libjansson-dev)
need_library(CRYPTO libcrypto libssl-dev)
need_library(SQLITE sqlite3 libsqlite3-dev)
need_library(WEBSOCKETS libwebsockets libwebsockets-dev)
if(NOT SKBUILD)
  need_library(ZLIB zlib zlib1g-dev)
endif()
if(REPRISE_TESTS AND REPRISE_LLVM)
  need_library(CRITERION criterion libcriterion-dev)
endif()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  note_missing(dlpack/dlpack.h libdlpack-dev)
endif()

if(REPRISE_LLVM)
  find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config)
  foreach(question version includedir libfiles)
    execute_process(COMMAND ${LLVM_CONFIG} --link-shared --${question} ERROR_QUIET
                    OUTPUT_VARIABLE llvm_${question} OUTPUT_STRIP_TRAILING_WHITESPACE)
  endforeach()
  if(NOT llvm_version VERSION_GREATER_EQUAL 19 OR NOT llvm_libfiles
     OR NOT EXISTS ${llvm_includedir}/llvm-c/Core.h)
    note_missing("LLVM 19 (its headers and shared library)" llvm-19-dev)
    # The next run is to find what has been installed by then.
    unset(LLVM_CONFIG CACHE)
    set(without_llvm "cmake -DREPRISE_LLVM=OFF ...")
    if(SKBUILD)
      set(without_llvm "REPRISE_LLVM=OFF pip install ...")
    endif()
    string(CONCAT llvm_advice
           "For an LLVM in another place, set the CMake variable LLVM_CONFIG to its llvm-config. "
           "A client that only talks to servers, or runs bundles, needs no LLVM:\n  ${without_llvm}\n")
  endif()
endif()

if(missing_things)
  list(JOIN missing_things ", " things)
  list(JOIN missing_packages " " packages)
  message(FATAL_ERROR "Reprise cannot be built without ${things}. On Debian, run\n"
                      "  sudo apt-get install ${packages}\n" "${llvm_advice}")
endif()
