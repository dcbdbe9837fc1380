#!/bin/bash
# The Xen half of tools/demo, a script for `tools/xen-lab run`: three guests share one device 1:2:4.
set -euo pipefail
# shellcheck source=tools/lab/loads.sh
source "$(dirname "$0")/../lab/loads.sh"

guests=(small medium large)
declare -A types=([small]=pv [medium]=pvh [large]=pv) weights=([small]=256 [medium]=512 [large]=1024)
count_s=40
progress_s=5

say() {
    printf '[Dom0 %3ds] %s\n' "$SECONDS" "$*" >&2
}

check_running() {
    load_is_running "$1" || { say "the program in \"$1\" failed: $(tail -n 3 "$LOADS/$1.log")" && exit 1; }
}

show_counts() {
    local guest total_rate=0 total_weight=0
    for guest in "${guests[@]}"; do
        count "$guest"
        total_rate=$((total_rate + RATE)) total_weight=$((total_weight + weights[$guest]))
    done
    printf '\n%-8s %-4s %6s %7s %9s %6s %6s\n' guest type weight frames frames/s share due
    for guest in "${guests[@]}"; do
        count "$guest"
        printf '%-8s %-4s %6d %7d %9s %6s %6s\n' "$guest" "${types[$guest]}" "${weights[$guest]}" "$COUNT" \
            "$(decimal "$RATE")" "$(decimal $((RATE * 1000 / total_rate)))" \
            "$(decimal $((weights[$guest] * 1000 / total_weight)))"
    done
}

for guest in "${guests[@]}"; do
    line="vmcg = [ 'weight=${weights[$guest]}' ]"
    say "xl create: ${types[$guest]^^} guest \"$guest\", with $line"
    lab-guest "$guest" "${types[$guest]}" "$line"
done

say "starting the same OpenGL program in each guest, on Debian's own Mesa"
for guest in "${guests[@]}"; do
    start_load "$guest"
done
for guest in "${guests[@]}"; do
    until read_progress "$guest"; do
        check_running "$guest"
        say "waiting for the first frames in \"$guest\""
        pause "$progress_s"
    done
done
vmcg list

pause "$progress_s"
mark "${guests[@]}"
for ((elapsed = progress_s; elapsed <= count_s; elapsed += progress_s)); do
    pause "$progress_s"
    line=''
    for guest in "${guests[@]}"; do
        check_running "$guest"
        count "$guest"
        line+=", $guest $COUNT"
    done
    say "frames after $elapsed of $count_s s:${line#,}"
done
show_counts
for guest in "${guests[@]}"; do
    stop_load "$guest" || { say "the program in \"$guest\" failed: $(tail -n 3 "$LOADS/$guest.log")" && exit 1; }
done
echo
echo "Each guest counted its own frames, on $(grep -o 'virgl[^"]*' "$LOADS/small.json")."
echo "Xen ran under emulation with a software device, so the shares mean something and the speed does not."
