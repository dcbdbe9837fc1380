# shellcheck shell=bash
# What the guests' kernels have said so far, and what `xl destroy` leaves behind.

kernels_are_quiet() {
    local guest
    need_guests pv pvh
    for guest in pv pvh; do
        in_guest "$guest" dmesg
        ! grep -E 'WARNING:|BUG:|Oops|Call Trace|still in use|leaking' <<<"$OUTPUT" ||
            fail "the kernel of $guest has complained. See $guest.console"
    done
}
test_case "the guests' kernels have no warning and no leaked grant" kernels_are_quiet

# The processes in Dom0 that map a whole channel, which is larger than any other mapping of grants here.
channel_mappers() {
    local file first last
    { grep -sH /dev/xen/gntdev /proc/[0-9]*/maps || true; } | while IFS=':- ' read -r file first last _; do
        ((16#$last - 16#$first < 1 << 20)) || echo "$file"
    done
}

# A zombie has no name left, but Xen still knows its domid.
is_gone_from_xen() {
    local domains
    domains=$(xl list) && [[ ! $domains =~ $'\n'[^\ ]+\ +${DOMID[$1]}\  ]]
}

# destroy_rendering GUEST WORKER
destroy_rendering() {
    [[ $(channel_mappers) == *"/proc/$2/"* ]] || fail "the worker of $1 maps no channel to begin with"
    ! is_gone_from_xen "$1" || fail "xl does not list $1 to begin with"
    xl destroy "$1"
    eventually "$1 to leave Xen, where it is a zombie" is_gone_from_xen "$1"
    eventually "the worker of $1 to end" test ! -d "/proc/$2"
    eventually "the nodes of $1 to go" has_no_nodes "$1"
    is_not_listed "$1" || fail "$1 is still listed: $(vmcg list)"
    expect_load_to_fail "$1"
}

destroy_in_mid_frame() {
    need_guests pv pvh
    start_bystander pvh
    start_loads pv
    destroy_rendering pv "$(listed pv worker_pid)"
    finish_loads pvh
}
test_case "xl destroy in mid-frame leaves no zombie, and the other guest running" destroy_in_mid_frame

destroy_with_a_stuck_worker() {
    local worker
    need_guests pvh
    start_loads pvh
    worker=$(listed pvh worker_pid)
    kill -STOP "$worker"
    destroy_rendering pvh "$worker"
}
test_case "xl destroy of a guest whose worker is stuck leaves no zombie" destroy_with_a_stuck_worker

nothing_is_left() {
    local nodes descriptors
    nodes=$(xenstore-ls -f)
    [[ $nodes != *vmcg* ]] || fail "xenstore still has $(grep vmcg <<<"$nodes")"
    [[ -z $(channel_mappers) ]] || fail "a channel is still mapped in $(channel_mappers)"
    descriptors=$(ls -l "/proc/$(</run/lab/vmcgd.pid)/fd")
    [[ ! $descriptors =~ gntdev|evtchn ]] || fail "vmcgd still holds a channel's descriptor: $descriptors"
}
test_case "no mapping and no xenstore node of ours outlives the guests" nothing_is_left
