# shellcheck shell=bash
# vmcg.ko: its ioctls, and unloading it.

module_test_passes() {
    need_guests "$1"
    in_guest "$1" "$FILES/vmcg-module-test"
}
test_case "the module's test program passes in a PV guest" module_test_passes pv
test_case "the module's test program passes in a PVH guest" module_test_passes pvh

unload_and_load() {
    local worker
    need_guests "$1"
    expect_native_pixels "$1" shader
    worker=$(listed "$1" worker_pid)
    in_guest "$1" rmmod vmcg
    eventually "the backend to close" node_is "$(backend_path "$1")/state" 6
    [[ ! -d /proc/$worker ]] || fail "the backend is Closed, but its worker is still there"
    in_guest "$1" modprobe vmcg
    wait_until_connected "$1"
    expect_native_pixels "$1" shader
}
test_case "the module unloads, loads and renders again in a PV guest" unload_and_load pv
test_case "the module unloads, loads and renders again in a PVH guest" unload_and_load pvh
