# shellcheck shell=bash
# A stuck worker and a lost channel, as vmcg.ko's callers see them: Dom0's half of module/driven_test.cpp.

# The test is detached in the guest, so that it outlives `xl save`.
# driven_reaches GUEST TEXT
driven_reaches() {
    # shellcheck disable=SC2016
    in_guest "$1" sh -c 'until grep -q -e "$0" -e "^status" /tmp/driven.log; do sleep 0.3; done
        grep -q "$0" /tmp/driven.log || { grep -A 4 -m 2 Failure /tmp/driven.log; exit 1; }' "$2"
}

# driven_step GUEST STEP COMMAND...: runs COMMAND when the test asks for STEP.
driven_step() {
    driven_reaches "$1" "^waiting for: $2"
    "${@:3}"
    in_guest "$1" touch "/tmp/vmcg-$2"
}

# signal_worker GUEST SIGNAL
signal_worker() {
    kill "-$2" "$(listed "$1" worker_pid)"
}

# driven_start GUEST TEST
driven_start() {
    need_guests "$1"
    # shellcheck disable=SC2016
    in_guest "$1" sh -c 'rm -f /tmp/vmcg-*; : >/tmp/driven.log
        { "$0" --gtest_also_run_disabled_tests --gtest_filter="*Driven.$1"; echo "status $?"; } \
            >>/tmp/driven.log 2>&1 </dev/null &' "$FILES/vmcg-module-test" "$2"
    driven_step "$1" worker-stopped signal_worker "$1" STOP
}

driven_passes() {
    driven_reaches "$1" '^status 0'
    # shellcheck disable=SC2016
    in_guest "$1" sh -c 'grep -q "PASSED.* 1 test" /tmp/driven.log && ! dmesg | grep -A 8 -E "WARNING:|BUG:|Oops"'
}

stuck_worker() {
    driven_start "$1" StuckWorker
    driven_step "$1" worker-continued signal_worker "$1" CONT
    driven_passes "$1"
}
test_case "fences wait for a stuck worker, and those who wait for it can be killed" stuck_worker pv

# lost_channel GUEST END RESTORE: the two are commands that take the guest's name.
lost_channel() {
    driven_start "$1" LostChannel
    driven_step "$1" channel-ended "$2" "$1"
    driven_step "$1" backend-ready "$3" "$1"
    driven_passes "$1"
}

kill_worker() {
    signal_worker "$1" KILL
}
# It does not wait for the connection: the test's open must.
test_case "a worker's death fails fences, waits and old descriptors" lost_channel pvh kill_worker true

kill_backend() {
    local worker
    worker=$(listed "$1" worker_pid)
    signal_daemon KILL
    kill -KILL "$worker" 2>/dev/null || true
}
restart_backend() {
    lab-vmcgd restart
    wait_until_connected "$1"
}
test_case "they also fail while a killed vmcgd stays away" lost_channel pv kill_backend restart_backend

save_and_restore() {
    xl save "$1" "/tmp/$1.saved"
    xl restore "/tmp/$1.saved"
    rm "/tmp/$1.saved"
}
test_case "they also fail after xl save and restore, and new opens work" \
    lost_channel pvh save_and_restore need_guests

load_and_use() {
    in_guest "$1" modprobe vmcg
    wait_until_connected "$1"
    in_guest "$1" "$FILES/vmcg-module-test" --gtest_filter='Arguments.*'
}

unload_in_flight() {
    local worker
    driven_start "$1" LeavesWorkInFlight
    driven_passes "$1"
    worker=$(listed "$1" worker_pid)
    in_guest "$1" rmmod vmcg
    [[ ! -d /proc/$worker ]] || fail "rmmod returned while the worker still had the channel mapped"
    load_and_use "$1"
}
test_case "the module unloads with work in flight, after the backend has let go" unload_in_flight pv

unload_unanswered() {
    driven_start "$1" LeavesWorkInFlight
    driven_passes "$1"
    signal_daemon STOP
    in_guest "$1" sh -c 'rmmod vmcg && dmesg | grep "vmcgd does not answer"'
    signal_daemon CONT
    load_and_use "$1"
}
test_case "the module unloads when vmcgd does not answer" unload_unanswered pvh

guest_has_logged() {
    # shellcheck disable=SC2016
    lab-exec "$1" sh -c 'dmesg | grep -q "$0"' "$2"
}

other_version() {
    local backend least most
    need_guests "$1"
    backend=$(backend_path "$1")
    least=$(xenstore-read "$backend/version-min") most=$(xenstore-read "$backend/version-max")
    in_guest "$1" rmmod vmcg
    xenstore-write "$backend/version-min" 98 "$backend/version-max" 99
    in_guest "$1" modprobe vmcg
    eventually "both versions in the guest's log" guest_has_logged "$1" "98 to 99, and vmcg.ko $least to $most"
    xenstore-write "$backend/version-min" "$least" "$backend/version-max" "$most"
    load_and_use "$1"
}
test_case "the module logs an offer of other versions, and connects once it fits" other_version pv
