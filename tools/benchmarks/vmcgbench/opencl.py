"""The ways for an OpenCL program to reach PoCL without VMCG: directly, and through PoCL-Remote."""

import os
from collections.abc import Sequence
from pathlib import Path

from .backends import Backend, Server

REMOTE_PORT = 10998
TCP_LISTENING = "0A"


def pocl_settings(icd: Path | str, cache: Path | str) -> list[str]:
    return ["env", f"OCL_ICD_VENDORS={icd}", f"POCL_CACHE_DIR={cache}"]


class NativePocl(Backend):
    """By default Debian's PoCL, which is also what a worker uses on a software device."""

    def __init__(self, cache: str, icd: Path = Path("/etc/OpenCL/vendors/pocl.icd"),
                 label: str = "native") -> None:
        self.cache = cache
        self.icd = icd
        self.label = label

    def command(self, program: Sequence[str], name: str = "", **settings: object) -> list[str]:
        return [*pocl_settings(self.icd, self.cache), *program]


class PoclRemote(Server):
    """The pocld of an installation of PoCL, and that installation's remote driver, on loopback.

    pocld runs anyone's code and listens on every address, so it gets a network namespace of its own."""

    label = "remote"

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.icd = prefix / "etc/OpenCL/vendors/pocl.icd"

    def server_command(self) -> list[str]:
        return ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"]),
                "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
                *pocl_settings(self.icd.parent, self.folder / "server"), "POCL_DEVICES=cpu",
                str(self.prefix / "bin/pocld"), "--address", "127.0.0.1", "--port", str(REMOTE_PORT)]

    def listening(self) -> bool:
        process = Path(f"/proc/{self.process.pid}")
        try:
            if (process / "comm").read_text() != "pocld\n":
                return False
            rows = [line.split() for line in (process / "net/tcp").read_text().splitlines()]
        except OSError:
            return False
        return any(row[1].endswith(f":{REMOTE_PORT:04X}") and row[3] == TCP_LISTENING for row in rows)

    def command(self, program: Sequence[str], name: str = "", **settings: object) -> list[str]:
        as_user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        return ["nsenter", f"--target={self.process.pid}", "--net", *as_user,
                *pocl_settings(self.icd, self.folder / "client"), "POCL_DEVICES=remote",
                f"POCL_REMOTE0_PARAMETERS=127.0.0.1:{REMOTE_PORT}/0", *program]
