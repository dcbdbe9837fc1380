#!/bin/bash
# Builds vmcg.ko against the lab's kernel headers, and fails on any warning from the compiler or from sparse.
set -euo pipefail
# shellcheck source=tools/lib/setup.sh
source "$(dirname "$(realpath "$0")")/setup.sh"

need_packages sparse
headers=$("$ROOT/tools/xen-lab" headers)
objects=$(mktemp -d)
trap 'rm -rf "$objects"' EXIT
step "building vmcg.ko with W=1 and sparse"
status=0
make -s -j "$(nproc)" -C "$ROOT/guest-frontend/kernel" KDIR="$headers" OUT="$objects" W=1 WERROR=1 C=2 \
    &>"$objects/log" || status=$?
cat "$objects/log" >&2
# modpost and objtool only warn.
if ((status != 0)) || grep -qi warning "$objects/log"; then
    die "vmcg.ko does not build cleanly"
fi
