# shellcheck shell=bash
# The vmcg-glload runs whose pixels must be the same in a guest as on the host.

# shellcheck disable=SC2034
declare -gA PIXEL_OPTIONS=(
    [shader]='--size 256 --cost 8 --frames 10'
    [draws]='--draws 200 --frames 3'
    [upload]='--frames 3'
    [fill]='--mebibytes 256'
)
