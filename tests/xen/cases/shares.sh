# shellcheck shell=bash
# Weights and caps, judged by the frames that the guests count themselves. Under emulation the guests, Dom0
# and the device all share one CPU, so the bounds are wide; no two of them overlap.

# count_frames TOTAL GUEST...: lets a change settle, and counts until the guests have that many together.
count_frames() {
    pause 3
    mark "${@:2}"
    eventually "$1 frames" have_counted "$@"
}

have_counted() {
    local guest total=0
    pause 2
    for guest in "${@:2}"; do
        has_frames_beyond "$guest" 0
        count "$guest"
        total=$((total + COUNT))
    done
    ((total >= $1))
}

# expect_pv_share WEIGHTS LEAST MOST
expect_pv_share() {
    local other
    count_frames 120 pv pvh
    count pvh
    other=$RATE
    count pv
    within "the PV guest's share of the frames at $1" $((RATE * 1000 / (RATE + other))) "$2" "$3"
}

weights_change_shares() {
    need_guests pv pvh
    start_loads pv pvh
    expect_pv_share 256:768 150 350
    vmcg sched-credit -d pv -w 2304
    expect_pv_share 2304:768 650 850
    vmcg sched-credit -d "${DOMID[pv]}" -w 768
    expect_pv_share 768:768 400 600
    finish_loads pv pvh
}
test_case "vmcg sched-credit -w changes the shares of running guests" weights_change_shares

a_cap_holds() {
    local uncapped
    need_guests pvh
    start_loads pvh
    count_frames 80 pvh
    uncapped=$RATE
    vmcg sched-credit -d pvh -c 30
    count_frames 40 pvh
    vmcg sched-credit -d pvh -c 0
    within "its rate at a cap of 30, over its rate with none" $((RATE * 1000 / uncapped)) 150 500
    finish_loads pvh
}
test_case "a cap holds on a guest that is alone" a_cap_holds
