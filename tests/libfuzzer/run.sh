#!/usr/bin/env bash
# Runs libFuzzer targets, one after another, and stops at the first finding.
#
# usage: run.sh FOLDER SECONDS [TARGET...]
#
# FOLDER holds the programs, and receives their corpora, logs and findings. With SECONDS of 0, each
# makes a fixed number of runs from a fixed seed, and neither reads nor leaves a corpus.
set -euo pipefail

here=$(dirname "${BASH_SOURCE[0]}")
folder=$1 seconds=$2
shift 2
(($# > 0)) || set -- message npy safetensors object graph compiled

declare -A brief_runs=([message]=30000 [npy]=15000 [safetensors]=8000 [object]=15000 [graph]=1000
    [compiled]=60)
# What some input must come to, or the target has tested little.
declare -A goals=([message]=decoded [npy]=loaded [safetensors]=loaded [object]=loaded [graph]=run
    [compiled]=compared)
for target; do
    if [[ ! -v goals[$target] ]]; then
        echo "there is no target \"$target\", only: ${!goals[*]}" >&2
        exit 2
    fi
done

# The targets save files, which is slow where that waits for a disk.
[[ ! -w /dev/shm ]] || export TMPDIR=/dev/shm
TMPDIR=$(mktemp -d)
trap 'rm -rf "$TMPDIR"' EXIT
# tests/CMakeLists.txt says why thread-local storage is not watched.
export TMPDIR ASAN_OPTIONS=intercept_tls_get_addr=0:allow_addr2line=1 UBSAN_OPTIONS=print_stacktrace=1

# graph: 1000 runs, 4336 edges, 412 verified, 380 planned, 371 run
report() {
    local target=$1 log=$2
    sed -nE "s/^#([0-9]+).DONE +cov: ([0-9]+) .*/$target: \1 runs, \2 edges/p; s/^reached:/,/p" \
        "$log" | paste -sd ''
    if ! grep -qE "^reached: [0-9]+ ${goals[$target]}$" "$log"; then
        echo "$target: no input was ${goals[$target]}" >&2
        exit 1
    fi
}

fuzz() {
    local target=$1 seeds=$TMPDIR/$1 log=$folder/$1.log
    local flags=(-max_len=4096 -timeout=60 -reload=0 -print_funcs=0
        "-artifact_prefix=$folder/$target-")
    mkdir "$seeds"
    [[ ! -f $here/$target.dict ]] || flags+=("-dict=$here/$target.dict")
    # The cache and LLVM keep memory from run to run, so leaks are looked for only at the end.
    [[ $target != compiled ]] || flags+=(-detect_leaks=0)
    if ((seconds == 0)); then
        export REPRISE_CACHE=$TMPDIR/kernels.db
        # Some of the numbers that the code compares are addresses, which differ from run to run.
        flags+=(-seed=1 -use_cmp=0 "-runs=${brief_runs[$target]}")
    else
        export REPRISE_CACHE=$folder/kernels.db
        mkdir -p "$folder/corpus/$target" "$folder/corpus/graph"
        flags+=("-max_total_time=$seconds" -entropic_scale_per_exec_time=1 "$folder/corpus/$target")
        # Planning is much faster than compiling, and finds the graphs that are worth it.
        [[ $target != compiled ]] || flags+=("$folder/corpus/graph")
    fi
    if ! "$folder/fuzzer-$target" "--seeds=$seeds" "${flags[@]}" "$seeds" >"$log" 2>&1; then
        grep -v '^#[0-9]' "$log" >&2
        echo "$target has a finding. To repeat it: $folder/fuzzer-$target FILE" >&2
        exit 1
    fi
    report "$target" "$log"
}

for target; do
    fuzz "$target"
done
