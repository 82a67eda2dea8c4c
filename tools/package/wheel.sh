#!/usr/bin/env bash
# wheel.sh BUILD FOLDER: packs a finished build into FOLDER/reprise-*.whl, and compiles nothing.
# PYTHON names an interpreter that has pip and scikit-build-core.
set -euo pipefail

build=$(realpath "$1") folder=$2
root=$(dirname "${BASH_SOURCE[0]}")/../..

"${PYTHON:-python3}" -m pip wheel --quiet --disable-pip-version-check --no-deps \
    --no-build-isolation --wheel-dir "$folder" \
    --config-settings cmake.source-dir=tools/package/built \
    --config-settings "cmake.define.REPRISE_BUILD=$build" "$(realpath "$root")"
