# shellcheck shell=bash
# Shared by the scripts in tools/: progress lines, Debian packages and the build.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=${VMCG_BUILD_DIR:-$ROOT/build}

BUILD_PACKAGES=(
    build-essential cmake ninja-build pkg-config ccache python3
    libvirglrenderer-dev libegl-dev libgles-dev libgbm-dev libdrm-dev libgl1-mesa-dri libegl-mesa0
    libxen-dev libsystemd-dev libseccomp-dev libspdlog-dev libfmt-dev libcli11-dev nlohmann-json3-dev
    ocl-icd-opencl-dev pocl-opencl-icd
)

step() {
    printf '[%3ds] %s\n' "$SECONDS" "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "this needs root, and there is no sudo: $*"
        sudo "$@"
    fi
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    step "installing ${missing[*]}"
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# Builds the checkout in $BUILD. The arguments go to CMake.
build_project() {
    local generator=()
    need_packages "${BUILD_PACKAGES[@]}"
    step "building in $BUILD"
    [[ -f $BUILD/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S "$ROOT" -B "$BUILD" "${generator[@]}" --log-level=WARNING "$@" >&2
    cmake --build "$BUILD" -j "$(nproc)" >&2
}
