# shellcheck shell=bash
# A guest with no vmcg line, and `vmcg attach` and `vmcg detach`.

has_no_render_node() {
    lab-exec "$1" sh -c '! ls /dev/dri/renderD* 2>/dev/null' >/dev/null
}

no_line_gives_nothing() {
    need_guests plain
    is_not_listed plain || fail "it is listed: $(vmcg list)"
    has_no_nodes plain || fail "it has vmcg nodes in xenstore"
    has_no_render_node plain || fail "it has a render node"
}
test_case "a guest with no vmcg line gets nothing" no_line_gives_nothing

# expect_refusal TEXT ARG...
expect_refusal() {
    local message
    ! message=$(vmcg "${@:2}" 2>&1) || fail "vmcg ${*:2} was not refused"
    [[ $message == *"$1"* ]] || fail "vmcg ${*:2} does not say $1: $message"
}

bad_attaches_are_refused() {
    need_guests plain pv
    expect_refusal '"nobody"' attach nobody
    expect_refusal 'vmcgd itself runs in that domain' attach 0
    expect_refusal 'already attached' attach pv
    expect_refusal 'weight' attach plain weight=0
    expect_refusal 'gpu7' attach plain device=gpu7
    has_no_nodes plain || fail "a refused attach left nodes in xenstore"
}
test_case "a bad attach is refused with its cause" bad_attaches_are_refused

expect_detached() {
    eventually "$1 to leave the list" is_not_listed "$1"
    eventually "the nodes of $1 to go" has_no_nodes "$1"
    eventually "the render node of $1 to go" has_no_render_node "$1"
}

attach_detach_attach() {
    need_guests plain
    vmcg attach plain weight=100
    [[ $(listed plain weight) == 100 ]] || fail "its weight is not 100: $(vmcg list)"
    wait_until_connected plain
    start_loads plain
    vmcg detach plain
    expect_load_to_fail plain
    expect_detached plain

    vmcg attach "${DOMID[plain]}"
    wait_until_connected plain
    expect_native_pixels plain shader
    vmcg detach plain
    expect_detached plain
}
test_case "attach, detach in mid-frame, and attach again" attach_detach_attach
