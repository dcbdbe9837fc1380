# shellcheck shell=bash
# Debian's own Mesa in a PV and a PVH guest.

one_line_gives_the_device() {
    need_guests pv pvh
    [[ $(listed pv weight) == 256 && $(listed pvh weight) == 768 ]] || fail "the weights are wrong: $(vmcg list)"
    [[ $(listed pvh domid) == "${DOMID[pvh]}" ]] || fail "the domid is not xl's: $(vmcg list)"
}
test_case "one vmcg line and xl create connect a PV and a PVH guest" one_line_gives_the_device

# pixels_beside GUEST OTHER_GUEST WORKLOAD...
pixels_beside() {
    local workload
    need_guests "$1" "$2"
    start_bystander "$2"
    for workload in "${@:3}"; do
        expect_native_pixels "$1" "$workload"
    done
    finish_loads "$2"
}
test_case "a PV guest reads back native pixels while a PVH guest renders" pixels_beside pv pvh draws upload
test_case "a PVH guest reads back native pixels while a PV guest renders" pixels_beside pvh pv draws upload

textures_stream_through_the_window() {
    local window_bytes
    need_guests pv
    expect_native_pixels pv fill
    window_bytes=$(xenstore-read "$(backend_path pv)/window-bytes")
    (($(field bytes "$OUTPUT") >= 256 << 20)) || fail "it filled less than 256 MiB: $OUTPUT"
    (($(field largest_texture_bytes "$OUTPUT") > window_bytes)) || fail "every texture fits the window: $OUTPUT"
}
test_case "256 MiB of textures, some larger than the window, come back intact" textures_stream_through_the_window

# in_piglit COMMAND_LINE. With no such Gallium driver, Mesa fails where it would fall back to llvmpipe.
in_piglit() {
    local words
    read -ra words <<<"$1"
    in_guest pvh env -C "$FILES/piglit" LD_LIBRARY_PATH=lib PIGLIT_PLATFORM=surfaceless_egl \
        GALLIUM_DRIVER=no-fallback "${words[@]}"
}

piglit_runs_on_virgl() {
    need_guests pvh
    in_piglit bin/glinfo
    [[ $OUTPUT == *"GL_RENDERER = virgl"* ]] || fail "the renderer is not virgl: ${OUTPUT:0:300}"
}
test_case "piglit runs on virgl" piglit_runs_on_virgl

piglit_passes() {
    need_guests pvh
    in_piglit "$1"
    [[ $OUTPUT == *'PIGLIT: {"result": "pass" }'* ]] || fail "$(tail -c 300 <<<"$OUTPUT")"
}
while IFS=$'\t' read -r name command; do
    [[ $name == '#'* ]] || test_case "piglit $name" piglit_passes "$command"
done <"$ROOT/tests/piglit/lab.txt"
