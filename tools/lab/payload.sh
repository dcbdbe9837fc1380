# shellcheck shell=bash
# The lab's small disk, made afresh for each run: the lab's scripts, this checkout's build and --with folders.

make_relay() {
    local program
    step "building lab-exec"
    for program in agent exec; do
        g++ -std=c++20 -O1 -Wall -Wextra -s -I"$ROOT" "$ROOT/tools/lab/relay/$program.cpp" -lxenstore \
            -o "$1/lab-$program"
    done
}

# stage_product FOLDER: builds the checkout, and leaves FOLDER/vmcg and FOLDER/modules/vmcg.ko.
stage_product() {
    local objects program
    build_project
    cmake --install "$BUILD" --prefix "$1/vmcg" >/dev/null
    for program in bin/vmcg sbin/vmcgd; do
        [[ -x $1/vmcg/$program ]] || die "the build installs no $program. To boot without VMCG, use --bare."
    done

    need_headers
    step "building vmcg.ko for Linux $KERNEL"
    objects=$(realpath "$BUILD")/lab-module-$KERNEL
    mkdir -p "$objects" "$1/modules"
    (
        flock 9
        make -s -j "$(nproc)" -C "$ROOT/guest-frontend/kernel" KDIR="$HEADERS" OUT="$objects" >&2
        strip --strip-debug "$objects/vmcg.ko" -o "$1/modules/vmcg.ko"
    ) 9>"$objects.lock"
    # Workers run under uids of their own.
    chmod -R a+rX "$1"
}

# make_payload FOLDER: leaves FOLDER/payload.img and FOLDER/initramfs.
make_payload() {
    local stage=$1/payload index
    mkdir -p "$stage/with"
    ((BARE)) || stage_product "$stage"

    cached relay "$(cat "$ROOT"/tools/lab/{relay/*,payload.sh} | digest)" make_relay
    cp -r "$ENTRY" "$stage/bin"
    cp -r "$ROOT/tools/lab" "$stage/lab"
    for index in "${!WITH[@]}"; do
        cp -r --preserve=mode,timestamps,links "${WITH[index]}/." "$stage/with/$index"
    done
    declare -p BARE WITH SCRIPT START_DIR >"$stage/settings"

    cp -r "$SYSTEM/initramfs" "$1/boot"
    cp "$ROOT/tools/lab/init" "$1/boot"
    (cd "$1/boot" && find . | cpio -o -H newc -R 0:0 --quiet) >"$1/initramfs"
    cp "$1/initramfs" "$stage"
    make_disk "$stage" "$1/payload.img"
    chmod -R u+w "$stage"
    rm -rf "$stage"
}
