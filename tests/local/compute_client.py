"""A compute client written from common/ alone. Unlike the ICD, it checks nothing before it sends."""

import struct

import frontend
from frontend import CONTROL_BYTES, OK, Frontend
from vmcgbench.system import wait_until

OPEN, CLOSE, EXCHANGE, PUT, GET = range(1, 6)
REPLY = 1
ROOM = 1 << 18
VALUE, BUFFER, IMAGE, SAMPLER, LOCAL = range(5)


class Ended(Exception):
    pass


def pack(layout, *values):
    return struct.pack("<" + layout, *values)


def blob(data):
    return pack("I", len(data)) + data


def run_of(memory, offset, size):
    """A Place and a region."""
    return pack("I8Q", memory, offset, 0, 0, size, size, size, 1, 1)


def read(memory, offset, size):
    return pack("I", 2) + run_of(memory, offset, size)


def write(memory, offset, data, size=None):
    return pack("I", 3) + run_of(memory, offset, size or len(data)) + blob(data)


def open_transfer(memory, size):
    return pack("I", 6) + run_of(memory, 0, size) + b"\0"


def launch(program, *arguments, kernel=0):
    """Of one work-item. Each argument is a kind, a number and a value."""
    return (pack("4I9QI", 1, program, kernel, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0, len(arguments))
            + b"".join(pack("BQ", kind, number) + blob(value) for kind, number, value in arguments))


class ComputeClient(Frontend):
    def __init__(self, daemon, domain):
        super().__init__(daemon, domain, features=3, queue=1)
        self.replies = b""
        assert self.call(OPEN, context=self.context) == (OK, 0)

    def exchange(self, data):
        self.memory[CONTROL_BYTES:CONTROL_BYTES + len(data)] = data
        status, size = self.call(EXCHANGE, flags=REPLY, context=self.context, size=ROOM, args=(len(data), ROOM))
        if status == frontend.INVALID:
            raise Ended
        self.replies += self.memory[CONTROL_BYTES:CONTROL_BYTES + size]

    def ask(self, message):
        """Returns the reply, after its length and its kind."""
        def arrived():
            self.exchange(b"")
            return self.replies and len(self.replies) == 4 + struct.unpack_from("<I", self.replies)[0]

        self.exchange(blob(message))
        wait_until(arrived, "a reply", 120)
        reply, self.replies = self.replies[8:], b""
        return reply

    def status_of_call(self, call):
        return struct.unpack_from("<Ii", self.ask(pack("II", 0, 1) + call))[1]

    def create_buffer(self, name, size, parent=0, offset=0):
        return self.status_of_call(pack("3I4Q3IQ", 2, name, 0x10f0, 1, size, 1, 1, 0, 0, parent, offset))

    def build(self, name, source):
        return self.status_of_call(pack("IIB", 4, name, 2) + blob(source) + pack("3I", 0, 0, 0))

    def command(self, command):
        """Its status and its data."""
        reply = self.ask(pack("I", 2) + command)
        return struct.unpack_from("<i", reply)[0], reply[40:]
