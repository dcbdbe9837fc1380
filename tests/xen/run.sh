#!/bin/bash
# The tests on real Xen, in one boot of the lab. Prints "ok - NAME" or "not ok - NAME: why" for each case.
#
# usage: run.sh [SUBJECT]...     the files in cases/, without .sh; the default is all of them
set -euo pipefail
HERE=$(dirname "$(realpath "$0")")
# shellcheck source=tools/lib/setup.sh
source "$HERE/../../tools/lib/setup.sh"

# Later subjects do more harm, so a failure in one spoils few others.
subjects=(render compute shares attach module lost xenstore restart destroy)
(($# == 0)) || subjects=("$@")
piglit=/usr/lib/x86_64-linux-gnu/piglit

names=()
test_case() {
    names+=("$1")
}
for subject in "${subjects[@]}"; do
    [[ -f $HERE/cases/$subject.sh ]] || die "there is no subject \"$subject\". See the files in $HERE/cases."
    # shellcheck source=/dev/null
    source "$HERE/cases/$subject.sh"
done

# A case that the lab never reached has failed too.
finish() {
    local status=$? name
    for name in "${names[@]}"; do
        grep -qxF -- "ok - $name" "$work/results" && continue
        grep -qF -- "not ok - $name: " "$work/results" || echo "not ok - $name: the run ended before it did"
        status=1
    done
    rm -rf "$work"
    exit "$status"
}

# Fills the folder that Dom0 and the guests are given.
stage_files() {
    local workload words
    mkdir -p "$1"/{piglit,native}
    cp "$HERE"/guest/* "$BUILD"/bin/vmcg-{module,opencl}-test "$1"
    {
        printf '%s\n' bin/glinfo lib/libpiglitutil{,_gl}.so.0
        while read -ra words; do
            printf '%s\n' "${words[@]}" | grep /
        done < <(grep -v '^#' "$ROOT/tests/piglit/lab.txt" | cut -f2)
    } | env -C "$piglit" xargs cp -L --parents -t "$1/piglit"
    for workload in "${!PIXEL_OPTIONS[@]}"; do
        read -ra words <<<"${PIXEL_OPTIONS[$workload]}"
        LIBGL_ALWAYS_SOFTWARE=1 "$BUILD/bin/vmcg-glload" "$workload" "${words[@]}" --expect-renderer llvmpipe \
            >"$1/native/$workload.json"
    done
    LIBGL_ALWAYS_SOFTWARE=1 "$BUILD/bin/vmcg-glload" "${LOAD_OPTIONS[@]}" --frames 1 --expect-renderer llvmpipe \
        >"$1/native/load.json"
}

work=$(mktemp -d)
touch "$work/results"
trap finish EXIT
# shellcheck source=tests/xen/workloads.sh
source "$HERE/workloads.sh"
# shellcheck source=tools/lab/loads.sh
source "$ROOT/tools/lab/loads.sh"
need_packages piglit jq
build_project -DVMCG_TESTS=ON
stage_files "$work/files"
"$ROOT/tools/xen-lab" run --timeout 2400 --with "$work/files" "$HERE/dom0.sh" "$work/files" "${subjects[@]}" |
    tee "$work/results"
