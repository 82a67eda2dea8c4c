#!/usr/bin/env bash
# Tests and times Reprise on the first GPU of this machine. It lies in the folder that pack.sh makes.
set -uo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")" || exit
own_libraries=${LD_LIBRARY_PATH:-}
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export REPRISE_CACHE=off REPRISE_TEST_DEVICE=cuda:0 REPRISE_TEST_THOROUGH=1

usage() {
    cat <<'EOF'
usage: run [--rehearse] [PART...]

  suite    the tests of devices and ops, locally and through a server
  kernels  large kernels, failures, custom ops, and whole training steps against the reference
  ranks    every collective on NCCL, with up to four of the GPUs
  fuzz     GRAPHS random graphs (300)
  bench    the workloads beside torch.compile(mode="reduce-overhead"); python3 must have PyTorch

Without a part it does all five. --rehearse accepts the simulated GPU, and times nothing.
EOF
}

part_suite() {
    local program outcome=0
    for program in test-engine test-capture; do
        "bin/$program" --filter '*/*_on_*compiled' || outcome=1
    done
    bin/test-model 1 1 cuda:0 && return $outcome
}

part_kernels() {
    bin/test-cuda --filter 'gpu_*/*'
}

part_ranks() {
    local size gpus
    gpus=$(bin/reprise devices | grep -c '^cuda:') || return
    for ((size = 1; size <= gpus && size <= 4; size++)); do
        REPRISE_SIMULATOR_QUERY_RUNS=1 bin/test-ranks cuda $size || return
    done
    ((gpus > 1)) || echo "there is one GPU, so no data has passed between ranks" >&2
}

part_fuzz() {
    bin/fuzz-graphs --target cuda:0 --count "${GRAPHS:-300}" --keep-going --out failures
}

part_bench() {
    if $rehearsal; then
        echo "a rehearsal times nothing" >&2
        return 1
    fi
    LD_LIBRARY_PATH=$own_libraries python3 bench/compare.py --device cuda:0 --parts steps \
        --program "$PWD/bench/reprise-bench"
}

rehearsal=false parts=(suite kernels ranks fuzz bench)
case ${1:-} in
-h | --help) usage && exit ;;
--rehearse) rehearsal=true parts=(suite kernels ranks fuzz) && shift ;;
esac
(($# == 0)) || parts=("$@")
for part in "${parts[@]}"; do
    declare -F "part_$part" >/dev/null || { usage >&2 && exit 2; }
done

$rehearsal || bin/gpu-probe || exit
failed=()
for part in "${parts[@]}"; do
    echo "== $part$($rehearsal && echo ', in a rehearsal')" >&2
    "part_$part" || failed+=("$part")
done
((${#failed[@]} == 0)) || { echo "failed: ${failed[*]}" >&2 && exit 1; }
