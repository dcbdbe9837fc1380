# shellcheck shell=bash
# The death of a worker, and of the mediator.

worker_dies() {
    need_guests pv pvh
    start_bystander pv
    start_loads pvh
    kill -KILL "$(listed pvh worker_pid)"
    expect_load_to_fail pvh
    finish_loads pv
    wait_until_connected pvh
    expect_native_pixels pvh shader
}
test_case "kill -9 of a worker fails only its guest's programs, and new ones work" worker_dies

daemon_dies() {
    local guest
    need_guests pv pvh
    vmcg sched-credit -d pv -w 321
    start_loads pv pvh
    signal_daemon KILL
    lab-vmcgd restart
    [[ $(listed pv weight) == 321 && $(listed pvh weight) == 768 ]] || fail "settings were lost: $(vmcg list)"
    for guest in pv pvh; do
        expect_load_to_fail "$guest"
        wait_until_connected "$guest"
        expect_native_pixels "$guest" shader
    done
}
test_case "after kill -9 and a restart, vmcgd adopts its guests and new programs work" daemon_dies
