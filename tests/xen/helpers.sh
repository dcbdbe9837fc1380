# shellcheck shell=bash
# What the cases have in common. Each runs in a subshell of dom0.sh, which sets HERE, ROOT and FILES.

declare -A DOMID=()
WHY=$(mktemp)
# shellcheck disable=SC2034
LOG=$LAB_OUT/vmcgd.log
# Limits on waiting, which only a failure reaches.
COMMAND_LIMIT_S=400
CHANGE_LIMIT_S=240
# shellcheck source=tools/lab/loads.sh
source "$ROOT/tools/lab/loads.sh"
# shellcheck source=tests/xen/workloads.sh
source "$HERE/workloads.sh"

# Ends the case.
fail() {
    [[ -s $WHY ]] || echo "$*" >"$WHY"
    exit 1
}

note() {
    echo "# $*" >&2
}

# eventually WHAT COMMAND...
eventually() {
    local deadline=$((SECONDS + CHANGE_LIMIT_S))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "waited $CHANGE_LIMIT_S s for $1"
        pause 1
    done
}

# within WHAT VALUE LEAST MOST, all in thousandths
within() {
    note "$1: $(decimal "$2")"
    (($2 >= $3 && $2 <= $4)) || fail "$1 is $(decimal "$2"), not $(decimal "$3") to $(decimal "$4")"
}

signal_daemon() {
    kill "-$1" "$(</run/lab/vmcgd.pid)"
}

# field KEY JSON: the first value under that key.
field() {
    [[ $2 =~ \"$1\":\ *\"?([^\",$'\n'}]*) ]] || fail "there is no $1 in $2"
    echo "${BASH_REMATCH[1]}"
}

# listed GUEST KEY: a value from `vmcg list --json`.
listed() {
    vmcg list --json | jq -er --arg name "$1" ".[] | select(.name == \$name) | .$2"
}

is_not_listed() {
    local domains
    domains=$(vmcg list --json) && [[ $domains != *\"$1\"* ]]
}

# in_guest GUEST COMMAND...: leaves what it printed in OUTPUT.
in_guest() {
    OUTPUT=$(timeout "$COMMAND_LIMIT_S" lab-exec "$@" 2>&1) ||
        fail "status $? in $1 from ${*:2}: $(tail -c 600 <<<"$OUTPUT")"
}

backend_path() {
    echo "/local/domain/0/backend/vmcg/${DOMID[$1]}/0"
}

frontend_path() {
    echo "/local/domain/${DOMID[$1]}/device/vmcg/0"
}

node_is() {
    [[ $(xenstore-read "$1" 2>/dev/null) == "$2" ]]
}

is_connected() {
    [[ $(xenstore-read "$(backend_path "$1")/state" "$(frontend_path "$1")/state" 2>/dev/null) == 4$'\n'4 ]]
}

wait_until_connected() {
    eventually "both ends of $1 to connect" is_connected "$1"
}

# has_no_nodes GUEST
has_no_nodes() {
    ! xenstore-exists "/local/domain/0/backend/vmcg/${DOMID[$1]}" &&
        ! xenstore-exists "/local/domain/${DOMID[$1]}/device/vmcg"
}

# need_guests pv|pvh|plain...: creates those that are not running, and fills in DOMID. Cases share them.
need_guests() {
    local guest
    for guest; do
        if ! DOMID[$guest]=$(xl domid "$guest" 2>/dev/null); then
            case $guest in
            pv) lab-guest pv pv "memory = 1024" "vmcg = [ 'weight=256' ]" ;;
            pvh) lab-guest pvh pvh "vmcg = [ 'weight=768' ]" ;;
            plain) lab-guest plain pv ;;
            esac
            DOMID[$guest]=$(xl domid "$guest")
        fi
        if [[ $guest != plain ]]; then
            is_connected "$guest" || { in_guest "$guest" modprobe vmcg && wait_until_connected "$guest"; }
        fi
    done
}

# expect_native_checksum GUEST WORKLOAD REPORT
expect_native_checksum() {
    local ours native
    ours=$(field checksum "$3")
    native=$(field checksum "$(<"$FILES/native/$2.json")")
    [[ $ours == "$native" ]] || fail "$2 in $1 has the checksum $ours, and native has $native"
}

# expect_native_pixels GUEST WORKLOAD
expect_native_pixels() {
    local options
    read -ra options <<<"${PIXEL_OPTIONS[$2]}"
    in_guest "$1" vmcg-glload "$2" "${options[@]}" --expect-renderer virgl
    expect_native_checksum "$1" "$2" "$OUTPUT"
}

# has_frames_beyond GUEST COUNT
has_frames_beyond() {
    load_is_running "$1" || fail "the program in $1 has ended: $(tail -n 2 "$LOADS/$1.log")"
    read_progress "$1" && ((FRAMES > $2))
}

expect_more_frames() {
    read_progress "$1" || true
    eventually "more frames in $1" has_frames_beyond "$1" "$FRAMES"
}

# Returns when each guest is rendering.
start_loads() {
    local guest
    for guest; do
        start_load "$guest"
    done
    for guest; do
        expect_more_frames "$guest"
    done
}

# A guest that must go on rendering, but leaves the one emulated CPU to the case.
start_bystander() {
    start_load "$1" --rate 0.5
    expect_more_frames "$1"
}

# The programs must still be rendering, and must end with the pixels that they have natively.
finish_loads() {
    local guest
    for guest; do
        expect_more_frames "$guest"
        stop_load "$guest" || fail "the program in $guest failed: $(tail -n 2 "$LOADS/$guest.log")"
        expect_native_checksum "$guest" load "$(<"$LOADS/$guest.json")"
    done
}

load_has_ended() {
    ! load_is_running "$1"
}

# The program in GUEST has lost its device. It must not stay blocked, and must not claim success.
expect_load_to_fail() {
    eventually "the program in $1 to end" load_has_ended "$1"
    ! stop_load "$1" || fail "the program in $1 did not notice that its device was lost"
}
