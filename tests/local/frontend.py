"""A frontend written from common/protocol alone, which sends whatever a test tells it to."""

import mmap
import os
import socket
import struct

from vmcgbench.system import wait_until

CONTROL_BYTES = 16 * 4096
SLOTS = 128
RING, RING_BYTES = 4096, 3 * 4096
PRODUCED, EXECUTED, COMPLETIONS, REQUESTS = RING, RING + 128, RING + 3072, RING + 4096
GET_CAPS, CONTEXT_CREATE, CONTEXT_DESTROY, RESOURCE_DESTROY, SUBMIT = 1, 2, 3, 5, 8
FATAL_INDEX, FATAL_REQUEST, FATAL_RANGE = 1, 2, 3
OK, INVALID, NO_MEMORY = 0, 1, 2


class Refused(Exception):
    pass


class Frontend:
    def __init__(self, daemon, domain, versions=(1, 1), features=1, queue=0):
        self.shift = queue * RING_BYTES
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(daemon.socket))
        self.socket.sendall(struct.pack("<4I256s", 0x474d5601, *versions, features, domain.encode()))
        answer, fds, _, _ = socket.recv_fds(self.socket, 512, 2)
        self.version, self.features, self.window_bytes, client, error = struct.unpack("<4I496s", answer)
        if error[0]:
            self.socket.close()
            raise Refused(error.rstrip(b"\0").decode())
        self.memory = mmap.mmap(fds[0], CONTROL_BYTES + self.window_bytes)
        os.close(fds[0])
        self.doorbell = fds[1]
        self.context = client << 20 | 1

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.memory.close()
        os.close(self.doorbell)
        self.socket.close()

    def read(self, offset):
        return struct.unpack_from("<I", self.memory, offset)[0]

    def write(self, offset, *words):
        # Through a view, so that each word is stored whole.
        with memoryview(self.memory) as view, view.cast("I") as cells:
            for index, word in enumerate(words):
                cells[offset // 4 + index] = word & 0xffffffff

    def ring(self):
        os.eventfd_write(self.doorbell, 1)

    def post(self, op, flags=0, context=0, offset=0, size=0, args=()):
        """Returns the request's place in the channel."""
        produced = self.read(self.shift + PRODUCED)
        place = self.shift + REQUESTS + produced % SLOTS * 64
        self.write(place, op | flags << 16, context, offset, size, *args, *[0] * (12 - len(args)))
        self.write(self.shift + PRODUCED, produced + 1)
        self.ring()
        return place

    def submit(self, *words):
        self.write(CONTROL_BYTES, *words)
        return self.post(SUBMIT, context=self.context, size=4 * len(words))

    def finish(self):
        """The status and value of the newest request, or None if the channel has ended."""
        produced = self.read(self.shift + PRODUCED)
        wait_until(lambda: self.read(self.shift + EXECUTED) == produced or self.read(0), "a completion")
        place = self.shift + COMPLETIONS + (produced - 1) % SLOTS * 8
        return None if self.read(0) else (self.read(place), self.read(place + 4))

    def call(self, op, **fields):
        self.post(op, **fields)
        return self.finish()

    def fatal(self):
        wait_until(lambda: self.read(0) != 0, "the channel to end")
        return self.read(0)
