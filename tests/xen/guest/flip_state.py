"""Flips this guest's vmcg frontend between xenbus states without end, and prints every 1,000th count.

It speaks the wire protocol itself, since starting xenstore-write for each flip is too slow to be a flood.
"""

import itertools
import os
import struct

XS_WRITE = 11
HEADER = struct.Struct("<4I")  # type, request, transaction, length
STATES = (b"1", b"3", b"1", b"4", b"1", b"nonsense", b"6")

store = os.open("/dev/xen/xenbus", os.O_RDWR)
for count, state in enumerate(itertools.cycle(STATES), 1):
    payload = b"device/vmcg/0/state\0" + state
    os.write(store, HEADER.pack(XS_WRITE, 0, 0, len(payload)) + payload)
    reply = os.read(store, 4096)
    if HEADER.unpack_from(reply)[0] != XS_WRITE:
        raise SystemExit(f"xenstore refused a write: {reply[HEADER.size:]!r}")
    if count % 1000 == 0:
        print(count, flush=True)
