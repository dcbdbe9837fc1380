# shellcheck shell=bash
# For scripts in the lab's Dom0: endless GL programs in guests, and the frames that they count themselves.

# In memory, since they are read often.
LOADS=/run/lab/loads
# Frames long enough that the device's time, and not the guest's own emulated work, sets their rate.
LOAD_OPTIONS=(shader --size 128 --cost 120 --depth 3)
declare -gA LOAD_PIDS=() MARK_FRAMES=() MARK_MS=()

# pause SECONDS. Starting a program such as sleep takes the emulated CPU a quarter of a second.
pause() {
    [[ -n ${NEVER-} ]] || exec {NEVER}<> <(:)
    read -rt "$1" -u "$NEVER" || true
}

# start_load GUEST [OPTION]...: the program's report goes to $LOADS/GUEST.json, and its progress to GUEST.log.
start_load() {
    [[ -d $LOADS ]] || mkdir "$LOADS"
    : >"$LOADS/$1.log"
    lab-exec "$1" vmcg-glload "${LOAD_OPTIONS[@]}" "${@:2}" --expect-renderer virgl --seconds 3600 \
        --progress 2 --verify >"$LOADS/$1.json" 2>>"$LOADS/$1.log" &
    LOAD_PIDS[$1]=$!
}

load_is_running() {
    kill -0 "${LOAD_PIDS[$1]}" 2>/dev/null
}

# stop_load GUEST: returns the program's status. It fails if its pixels changed while it ran.
stop_load() {
    local pid=${LOAD_PIDS[$1]}
    unset 'LOAD_PIDS[$1]'
    kill "$pid" 2>/dev/null || true
    wait "$pid"
}

# read_progress GUEST: sets FRAMES and TIME_MS from the program's last line, or fails if it has none.
read_progress() {
    local lines index pattern='"time": ([0-9]+)\.([0-9]{3})[0-9]*, "frames": ([0-9]+),'
    FRAMES=0 TIME_MS=0
    mapfile -t lines <"$LOADS/$1.log"
    for ((index = ${#lines[@]} - 1; index >= 0 && FRAMES == 0; index--)); do
        if [[ ${lines[index]} =~ $pattern ]]; then
            TIME_MS=$((10#${BASH_REMATCH[1]}${BASH_REMATCH[2]})) FRAMES=${BASH_REMATCH[3]}
        fi
    done
    ((FRAMES > 0))
}

# mark GUEST...: starts a count.
mark() {
    local guest
    for guest; do
        read_progress "$guest"
        MARK_FRAMES[$guest]=$FRAMES MARK_MS[$guest]=$TIME_MS
    done
}

# count GUEST: sets COUNT to its frames since the mark, and RATE to its frames per 1,000 s of its own clock.
# shellcheck disable=SC2034
count() {
    read_progress "$1"
    COUNT=$((FRAMES - MARK_FRAMES[$1]))
    RATE=$((COUNT == 0 ? 0 : COUNT * 1000000 / (TIME_MS - MARK_MS[$1])))
}

# Prints thousandths as a number with two decimals.
decimal() {
    printf '%d.%02d' $((($1 + 5) / 1000)) $((($1 + 5) % 1000 / 10))
}
