"""The worker believes nothing that a compute client says."""

import compute_client as cl
import frontend
import pytest
from compute_client import BUFFER, LOCAL, SAMPLER, VALUE, ComputeClient, Ended, blob, pack
from vmcgbench.backends import Daemon

OUT_OF_RESOURCES, INVALID_VALUE, INVALID_MEM_OBJECT, INVALID_PROGRAM_EXECUTABLE = -5, -30, -38, -45
INVALID_KERNEL, INVALID_ARG_SIZE, INVALID_KERNEL_ARGS, INVALID_BUFFER_SIZE = -48, -51, -52, -61
MEMORY, PROGRAM = 1, 2
SOURCE = b"kernel void k(global uchar* out, uchar value, local uchar* scratch) { *out = value; }"
GOOD = [(BUFFER, MEMORY, b""), (VALUE, 0, b"!"), (LOCAL, 4, b"")]


@pytest.fixture(scope="module")
def shared_daemon():
    with Daemon() as daemon:
        daemon.vmcg("attach", "guest")
        yield daemon


@pytest.fixture(scope="module")
def owner(shared_daemon):
    with ComputeClient(shared_daemon, "guest") as client:
        assert (client.create_buffer(MEMORY, 8), client.build(PROGRAM, SOURCE)) == (0, 0)
        assert client.command(cl.write(MEMORY, 0, b"?secrets")) == (0, b"")
        assert client.command(cl.launch(PROGRAM, *GOOD)) == (0, b"")
        yield client


@pytest.fixture(autouse=True)
def the_owner_goes_on(owner):
    yield
    assert owner.command(cl.read(MEMORY, 0, 8)) == (0, b"!secrets")


@pytest.fixture
def stranger(shared_daemon):
    with ComputeClient(shared_daemon, "guest") as client:
        yield client


def test_another_process_cannot_name_its_objects(stranger):
    assert stranger.command(cl.read(MEMORY, 0, 8)) == (INVALID_MEM_OBJECT, b"")
    assert stranger.command(cl.launch(PROGRAM, *GOOD)) == (INVALID_PROGRAM_EXECUTABLE, b"")
    assert stranger.create_buffer(9, 4, parent=MEMORY) == INVALID_MEM_OBJECT
    stranger.exchange(blob(pack("II", 1, MEMORY)))  # a release


REFUSED = {
    "a read past the end": (cl.read(MEMORY, 1, 8), INVALID_VALUE),
    "an offset that wraps": (cl.write(MEMORY, 2 ** 64 - 1, b"xx"), INVALID_VALUE),
    "a write with too few bytes": (cl.write(MEMORY, 0, b"x", size=8), INVALID_VALUE),
    "a program as memory": (cl.read(PROGRAM, 0, 1), INVALID_MEM_OBJECT),
    "a kernel that is not there": (cl.launch(PROGRAM, *GOOD, kernel=1), INVALID_KERNEL),
    "too few arguments": (cl.launch(PROGRAM, *GOOD[:2]), INVALID_KERNEL_ARGS),
    "a value as a buffer": (cl.launch(PROGRAM, (VALUE, 0, b"AAAAAAAA"), *GOOD[1:]), INVALID_KERNEL_ARGS),
    "a sampler as a buffer": (cl.launch(PROGRAM, (SAMPLER, MEMORY, b""), *GOOD[1:]), INVALID_KERNEL_ARGS),
    "an id with high bits": (cl.launch(PROGRAM, (BUFFER, 1 << 32 | MEMORY, b""), *GOOD[1:]), INVALID_MEM_OBJECT),
    "a value too long": (cl.launch(PROGRAM, GOOD[0], (VALUE, 0, b"xx"), GOOD[2]), INVALID_ARG_SIZE),
    "endless local memory": (cl.launch(PROGRAM, *GOOD[:2], (LOCAL, 2 ** 64 - 1, b"")), OUT_OF_RESOURCES),
}


@pytest.mark.parametrize("command, status", REFUSED.values(), ids=REFUSED)
def test_a_bad_command_fails_alone(owner, command, status):
    assert owner.command(command) == (status, b"")


def test_a_bad_object_is_not_made(owner):
    assert owner.create_buffer(MEMORY, 8) == INVALID_VALUE
    assert owner.create_buffer(9, 2 ** 62) == INVALID_BUFFER_SIZE
    assert owner.create_buffer(9, 9, parent=MEMORY) == INVALID_VALUE


MALFORMED = {
    "an unknown kind": blob(pack("I", 99)),
    "a short message": blob(pack("II", 2, 2)),
    "a long message": blob(pack("III", 2, 0, 0)),
    "a message of 4 GiB": pack("I", 0xffffffff),
    "a close with no transfer": blob(pack("II", 2, 7)),
    "too many commands": blob(pack("II", 2, 0)) * 1025,
}


@pytest.mark.parametrize("data", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_message_ends_only_its_client(stranger, data):
    with pytest.raises(Ended):
        stranger.exchange(data)


def test_a_copy_outside_its_transfer_ends_only_its_client(stranger):
    assert stranger.create_buffer(MEMORY, 64) == 0
    assert stranger.command(cl.open_transfer(MEMORY, 64)) == (0, b"")
    assert stranger.call(cl.GET, context=stranger.context, size=64) == (frontend.OK, 0)
    assert stranger.call(cl.GET, context=stranger.context, size=64, args=[1]) == (frontend.INVALID, 0)
    with pytest.raises(Ended):
        stranger.exchange(b"")


@pytest.mark.parametrize("fields, fatal", [
    ({"op": 6}, frontend.FATAL_REQUEST),
    ({"op": cl.PUT, "offset": 0xfffffff0, "size": 64}, frontend.FATAL_RANGE),
    ({"op": cl.EXCHANGE, "size": 4, "args": [8]}, frontend.FATAL_RANGE),
])
def test_an_impossible_request_ends_only_its_channel(shared_daemon, fields, fatal):
    shared_daemon.vmcg("attach", "other")
    with ComputeClient(shared_daemon, "other") as client:
        client.post(context=client.context, **fields)
        assert client.fatal() == fatal
    shared_daemon.vmcg("detach", "other")
