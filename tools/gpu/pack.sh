#!/usr/bin/env bash
# pack.sh BUILD FOLDER: gathers all that run.sh needs, but the driver, the CUDA toolkit and glibc.
set -euo pipefail

build=$1 folder=$2
root=$(dirname "${BASH_SOURCE[0]}")/../..
most_mebibytes=50

if [[ -e $folder && ! -e $folder/bin/test-cuda && -n $(ls -A "$folder") ]]; then
    echo "$folder exists, and is no earlier pack" >&2
    exit 1
fi
rm -rf "${folder:?}"/{bin,lib,bench}
mkdir -p "$folder"/{bin,lib,bench}
programs=("$build"/bin/{reprise,reprise-bench} "$build"/tests/{fuzz-graphs,gpu-probe,test-{capture,cuda,engine,model,ranks}})
for program in "${programs[@]}"; do
    strip -o "$folder/bin/${program##*/}" "$program"
done
ldd "${programs[@]}" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|anl|resolv)\.so/ { print $1, $3 }' |
    sort -u | while read -r name path; do
    strip -o "$folder/lib/$name" "$path"
done
# Python starts this one, and must not see the libraries itself.
cat >"$folder/bench/reprise-bench" <<'EOF'
#!/bin/sh
here=$(dirname "$0")/..
LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$here/bin/reprise-bench" "$@"
EOF
chmod +x "$folder/bench/reprise-bench"
cp "$root"/tools/bench/*.py "$folder/bench"
cp "$root/tools/gpu/run.sh" "$folder/run"

mebibytes=$(du -sm "$folder" | cut -f1)
echo "$folder has $mebibytes MiB" >&2
((mebibytes < most_mebibytes))
