# Writes OUTPUT, a C file that defines rp_compiler_hash from the content of the files in SOURCES and
# from SALT. Run with cmake -P.
set(text "${SALT}")
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND text ${hash})
endforeach()
string(SHA256 hash "${text}")
file(WRITE ${OUTPUT} "const char rp_compiler_hash[] = \"${hash}\";\n")
