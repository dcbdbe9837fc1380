#!/bin/bash
# The half of run.sh that is in the lab's Dom0: runs the cases.
#
# usage: dom0.sh FILES SUBJECT...     FILES is the folder that run.sh has staged
set -uo pipefail
HERE=$(dirname "$0")
ROOT=$HERE/../..
FILES=$1
# shellcheck source=tests/xen/helpers.sh
source "$HERE/helpers.sh"

# A case that failed half-way may have left any of these.
tidy_up() {
    local guest
    signal_daemon CONT || lab-vmcgd start
    pkill -CONT -x vmcg-worker || true
    for guest in "${!LOAD_PIDS[@]}"; do
        stop_load "$guest" || true
    done
}

# test_case NAME COMMAND...: the case fails at the first command in it that does.
test_case() {
    local started=$SECONDS status why
    : >"$WHY"
    (
        set -eE
        trap 'fail "status $? from: $BASH_COMMAND"' ERR
        trap tidy_up EXIT
        "${@:2}"
    ) </dev/null >&2
    status=$?
    if ((status == 0)); then
        echo "ok - $1"
    else
        why=$(<"$WHY")
        echo "not ok - $1: ${why//$'\n'/ | }"
        tail -n 8 "$LOG" | sed 's/^/# /' >&2
        FAILED=1
    fi
    note "took $((SECONDS - started)) s"
}

FAILED=0
for subject in "${@:2}"; do
    # shellcheck source=/dev/null
    source "$HERE/cases/$subject.sh"
done
((FAILED == 0))
