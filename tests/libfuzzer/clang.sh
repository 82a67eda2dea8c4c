#!/bin/sh
# A launcher for CMake that puts clang in the place of the build's own compiler.
# usage: clang.sh CLANG COMPILER ARGUMENT...
clang=$1
shift 2
exec "$clang" "$@"
