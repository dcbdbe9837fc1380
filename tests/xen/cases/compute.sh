# shellcheck shell=bash
# Debian's own OpenCL loader in a PV and a PVH guest.

# opencl_tests GUEST FILTER
opencl_tests() {
    in_guest "$1" "$FILES/vmcg-opencl-test" "--gtest_filter=$2"
    [[ $OUTPUT == *"[       OK ]"* ]] || fail "no test ran: $OUTPUT"
}

guest_computes() {
    need_guests "$1"
    in_guest "$1" clinfo --list
    [[ $OUTPUT == "Platform #0: VMCG"*"Device #0"* ]] || fail "clinfo lists: $OUTPUT"
    opencl_tests "$1" Scenario.AKernelComputesWhatTheProgramWould
    (($(listed "$1" engines.compute.blocks) > 0)) || fail "nothing was counted: $(vmcg list --json)"
}
test_case "a PV guest runs clinfo and computes a checked result" guest_computes pv
test_case "a PVH guest runs clinfo and computes a checked result" guest_computes pvh

holds_no_more_than() {
    (($(listed "$1" memory_bytes) <= $2))
}

the_node_carries_the_api() {
    local before
    need_guests pv
    before=$(listed pv memory_bytes)
    opencl_tests pv 'Memory.*:Events.*:Fork.*:Scenario.Threads*'
    eventually "the program's memory to be freed" holds_no_more_than pv "$before"
    expect_native_pixels pv upload
}
test_case "OpenCL's copies, events, threads and forks work through the device node, and GL after them" \
    the_node_carries_the_api
