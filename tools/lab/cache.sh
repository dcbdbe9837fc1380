# shellcheck shell=bash
# The lab's cache: what is made from Debian's packages, which are unpacked and never installed.

CACHE=$(realpath -m "${VMCG_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/vmcg/lab}")
XEN_VERSION=4.17
UNUSED_DAYS=14

GUEST_PACKAGES=(
    base-files base-passwd bash dash coreutils diffutils findutils grep gzip mawk sed tar util-linux mount
    procps kmod libc-bin busybox-static strace xenstore-utils python3
    libegl1 libgles2 libgl1 libopengl0 libgbm1 libgl1-mesa-dri mesa-utils-bin
    glmark2-x11 glmark2-es2-x11 glmark2-drm glmark2-es2-drm clinfo clpeak ffmpeg
    # What piglit's binaries and the vmcg command link to.
    libwaffle-1-0 libvulkan1 libwayland-client0 libxkbcommon0 libpng16-16 libspdlog1.10
)
BOOT_MODULES=(virtio_pci virtio_blk 9pnet_virtio 9p xen-blkfront crc32c_generic ext4 overlay)

digest() {
    sha256sum | cut -c1-16
}

# cached NAME KEY MAKER: sets ENTRY to a folder that `MAKER FOLDER` has filled. An entry appears whole or
# not at all, and never changes afterwards, so readers need no lock.
cached() {
    ENTRY=$CACHE/$1-$2
    mkdir -p "$CACHE"
    if [[ ! -d $ENTRY ]]; then
        (
            flock -n 9 || { step "waiting for another run to make the lab's $1" && flock 9; }
            [[ ! -d $ENTRY ]] || exit 0
            rm -rf "$CACHE/$1.partial"
            find "$CACHE" -maxdepth 1 -name "$1-*" -mtime "+$UNUSED_DAYS" -exec rm -rf {} +
            mkdir "$CACHE/$1.partial"
            "$3" "$CACHE/$1.partial"
            mv "$CACHE/$1.partial" "$ENTRY"
        ) 9>"$CACHE/$1.lock"
    fi
    touch "$ENTRY"
}

# Runs an apt command as if nothing were installed.
bare_apt() {
    "$1" -o Dir::State::status=/dev/null -o Debug::NoLocking=1 -o Acquire::Retries=3 \
        -o "Dir::Cache::pkgcache=$CACHE/apt.bin" -o Dir::Cache::srcpkgcache= "${@:2}"
}

# Sets KERNEL to the release that linux-image-amd64 stands for.
find_kernel() {
    mkdir -p "$CACHE"
    bare_apt apt-cache show linux-image-amd64 &>/dev/null || as_root apt-get update -qq >&2
    KERNEL=$(bare_apt apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: linux-image-//p')
    [[ $KERNEL == 6.1.* ]] || die "apt offers Linux '$KERNEL', but the lab needs Debian 12's 6.1 for amd64"
}

# Changes with the named packages' versions and with the recipes in this file.
key_of() {
    { bare_apt apt-cache show --no-all-versions "$@" | grep -E '^(Package|Version):' | sort &&
        cat "${BASH_SOURCE[0]}"; } | digest
}

# unpack FOLDER PACKAGE...
unpack() {
    local root=$1 debs=$1.debs name
    shift
    mkdir -p "$debs" "$root"/usr/{bin,sbin,lib,lib64}
    for name in bin sbin lib lib64; do ln -s "usr/$name" "$root/$name"; done
    step "downloading $# packages"
    (cd "$debs" && bare_apt apt-get download -qq -o "APT::Sandbox::User=$(id -un)" "$@" >&2) ||
        die "cannot download the lab's packages. Check the network, run 'apt-get update' and try again."
    step "unpacking $# packages"
    # The largest go first, so that the cores finish together.
    # shellcheck disable=SC2016
    find "$debs" -name '*.deb' -printf '%s %p\0' | sort -znr | cut -zd' ' -f2- |
        xargs -0 -n1 -P"$(nproc)" bash -o pipefail -c 'dpkg-deb --fsys-tarfile "$1" |
            tar -xC "$0" --keep-directory-symlink --anchored --exclude=./usr/share/{doc,man,locale} \
                --exclude="./lib/modules/*/kernel/"{sound,drivers/{net,scsi,infiniband,gpu/drm/amd}}' "$root"
    rm -r "$debs"
}

# make_disk FOLDER IMAGE
make_disk() {
    local kib inodes
    kib=$(du -sk --apparent-size "$1" | cut -f1)
    inodes=$(($(du -s --inodes "$1" | cut -f1) + 64))
    mkfs.ext4 -q -b 4096 -m 0 -N "$inodes" -O ^has_journal,^metadata_csum,^resize_inode -d "$1" "$2" \
        "$((kib * 11 / 10 + inodes * 5 + 16384))k" >/dev/null
}

make_headers() {
    unpack "$1/root" "${HEADER_PACKAGES[@]}"
    # Debian's Makefile names the common headers by their installed path.
    sed -i "s|/usr/src/|$ENTRY/root/usr/src/|" "$1/root/usr/src/linux-headers-$KERNEL/Makefile"
}

# Sets HEADERS to the folder that modules for the lab's kernel are built against.
need_headers() {
    HEADER_PACKAGES=("linux-headers-$KERNEL" "linux-headers-${KERNEL%-amd64}-common" linux-kbuild-6.1)
    cached headers "$(key_of "${HEADER_PACKAGES[@]}")" make_headers
    # shellcheck disable=SC2034
    HEADERS=$ENTRY/root/usr/src/linux-headers-$KERNEL
}

# Does the little that the guests need of the packages' installation scripts.
configure_root() {
    local root=$1 libraries=$1/usr/lib/x86_64-linux-gnu
    cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
    cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
    ln -s mawk "$root/usr/bin/awk"
    ln -s glmark2-x11 "$root/usr/bin/glmark2" 2>/dev/null || true
    ln -sr "$libraries/blas/libblas.so.3" "$libraries/lapack/liblapack.so.3" "$libraries"
    ldconfig -r "$root"
    depmod -b "$root" "$KERNEL"
}

# Decompressing the kernel under emulation would add seconds to every boot.
extract_vmlinux() {
    local setup_sectors offset length
    setup_sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$1")
    read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$1")
    dd if="$1" iflag=skip_bytes,count_bytes skip=$(((setup_sectors + 1) * 512 + offset)) \
        count=$((length - 4)) bs=1M status=none | xz -d
}

make_system() {
    local root=$1/root module
    unpack "$root" "${SYSTEM_PACKAGES[@]}"
    step "making the guests' disk"
    configure_root "$root"
    gunzip <"$root/boot/xen-$XEN_VERSION-amd64.gz" >"$1/xen"
    extract_vmlinux "$root/boot/vmlinuz-$KERNEL" >"$1/vmlinux"
    cp "$1/vmlinux" "$root/boot/vmlinux"

    mkdir -p "$1"/initramfs/{bin,modules}
    cp "$root/bin/busybox" "$1/initramfs/bin"
    modprobe -d "$root" -S "$KERNEL" -C /dev/null --show-depends -a "${BOOT_MODULES[@]}" |
        sed -n 's/^insmod //p' | awk '!seen[$0]++' | while read -r module; do
        cp "$module" "$1/initramfs/modules"
        echo "${module##*/}"
    done >"$1/initramfs/modules/order"

    make_disk "$root" "$1/root.img"
    rm -rf "$root"
}

# Sets SYSTEM to a folder with xen, vmlinux, the guests' root.img and the start of an initramfs.
need_system() {
    local closure
    closure=$(bare_apt apt-get install -s --no-install-recommends "${GUEST_PACKAGES[@]}" usr-is-merged |
        awk '$1 == "Inst" { print $2 }')
    mapfile -t SYSTEM_PACKAGES <<<"$closure"
    SYSTEM_PACKAGES+=("linux-image-$KERNEL" "xen-hypervisor-$XEN_VERSION-amd64" "xen-utils-$XEN_VERSION")
    cached system "$(key_of "${SYSTEM_PACKAGES[@]}")" make_system
    # shellcheck disable=SC2034
    SYSTEM=$ENTRY
}
