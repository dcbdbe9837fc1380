# shellcheck shell=bash
# What Dom0 and the guests both do at boot.

PAYLOAD=/run/lab/payload
export PATH=/opt/vmcg/bin:/opt/vmcg/sbin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8

# Sets BARE, WITH, SCRIPT and START_DIR.
# shellcheck source=/dev/null
source "$PAYLOAD/settings"

# bind_folder FROM TO
bind_folder() {
    mount --bind --mkdir "$1" "$2"
}

bind_shared_folders() {
    local index
    for index in "${!WITH[@]}"; do
        bind_folder "$PAYLOAD/with/$index" "${WITH[index]}"
    done
}
