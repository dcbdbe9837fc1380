# shellcheck shell=bash
# A guest that writes nonsense in its own xenstore directory, beside one that renders.

# is_logged FIRST_LINE PATTERN
is_logged() {
    grep -qE -- "$2" < <(tail -n "+$1" "$LOG")
}

# bad_key KEY VALUE REASON: the module offers a good channel, and the guest spoils one key before the mediator
# has looked. The mediator is stopped meanwhile, which is the only way to be sure of that order.
bad_key() {
    local first_line=$(($(wc -l <"$LOG") + 1))
    in_guest pv sh -ec 'rmmod vmcg; xenstore-write device/vmcg/0/state 1'
    eventually "the backend's offer" node_is "$(backend_path pv)/state" 2
    signal_daemon STOP
    in_guest pv modprobe vmcg
    eventually "the frontend's keys" node_is "$(frontend_path pv)/state" 3
    in_guest pv xenstore-write "device/vmcg/0/$1" "$2"
    signal_daemon CONT
    eventually "a log line with \"$3\"" is_logged "$first_line" "\\bpv\\b.*channel refused: .*$3"
    # The module tries again by itself.
    wait_until_connected pv
}

# bad_keys [KEY VALUE REASON]...
bad_keys() {
    need_guests pv pvh
    start_bystander pvh
    while (($#)); do
        bad_key "$1" "$2" "$3"
        shift 3
    done
    finish_loads pvh
}
test_case "a bad ring reference, event channel or protocol version ends only that channel, with a reason" bad_keys \
    directory-ref 4000000 'grant reference 4000000 is not granted' \
    directory-ref $'12\n\e[2J' 'directory-ref is "12\\x0a\\x1b\[2J"' \
    event-channel 999999 'cannot bind .* 999999' \
    version 99 'protocol version 99, .*Update vmcgd'

state_flood() {
    local lines_before lines flood
    need_guests pv pvh
    start_bystander pvh
    in_guest pv rmmod vmcg
    lines_before=$(wc -l <"$LOG")
    lab-exec pv python3 -S "$FILES/flip_state.py" >"$LAB_OUT/flips" &
    flood=$!
    eventually "the first 1,000 flips" test -s "$LAB_OUT/flips"
    mark pvh
    eventually "20 frames in pvh during the flood" has_frames_beyond pvh $((FRAMES + 20))
    vmcg list >/dev/null
    eventually "3,000 flips" grep -qx 3000 "$LAB_OUT/flips"
    kill "$flood" || fail "the flood ended by itself"
    wait "$flood" || true
    lines=$(($(wc -l <"$LOG") - lines_before))
    note "$(tail -n 1 "$LAB_OUT/flips") flips, $lines log lines"
    ((lines > 0 && lines <= 60)) || fail "the log grew by $lines lines, not 1 to 60"
    finish_loads pvh

    in_guest pv sh -ec 'xenstore-write device/vmcg/0/state 6; modprobe vmcg'
    wait_until_connected pv
    expect_native_pixels pv shader
}
test_case "flipping the xenbus state leaves the log small and the other guest running" state_flood
