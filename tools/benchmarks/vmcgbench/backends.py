"""The three ways for a program to reach a device: directly, through the peer, and through VMCG.

    with Daemon(meter="hold") as daemon:
        subprocess.run(daemon.command(["glmark2-es2"], "desk", weight=512))
"""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from .system import BenchError, built, end_group, wait_until


class Backend:
    """A context manager whose command() wraps a program so that it renders this way."""

    label: str
    renderer: str  # what GL_RENDERER starts with
    platform = "Portable Computing Language"  # OpenCL's

    def command(self, program: Sequence[str], name: str = "", **settings: object) -> list[str]:
        """The settings are the keys of `vmcg attach`. Only VMCG has any use for them."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Native(Backend):
    label = "native"
    renderer = "llvmpipe"

    def command(self, program: Sequence[str], name: str = "", **settings: object) -> list[str]:
        return ["env", "LIBGL_ALWAYS_SOFTWARE=1", "GALLIUM_DRIVER=llvmpipe", *program]


class Server(Backend):
    """A private server, with its socket and log in a folder that goes when it does."""

    renderer = "virgl"
    folder: Path
    socket: Path
    process: "subprocess.Popen[bytes]"

    def server_command(self) -> list[str]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix=f"vmcg-{self.label}-"))
        self.socket = self.folder / "socket"
        try:
            self.start()
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        end_group(self.process)
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self) -> None:
        self.socket.unlink(missing_ok=True)
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(self.server_command(), stdin=subprocess.DEVNULL, stdout=log,
                                            stderr=log, process_group=0)
        try:
            wait_until(lambda: self.listening() or not self.alive(), f"{self.label} to listen")
            if not self.alive():
                raise BenchError(f"{self.label} did not start. Its log:\n{self.log()}")
        except BaseException:
            end_group(self.process)
            raise

    def listening(self) -> bool:
        return self.socket.exists()

    def alive(self) -> bool:
        return self.process.poll() is None

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")


class Peer(Server):
    """Debian's virgl_test_server: the same renderer as ours, with no scheduler."""

    label = "peer"

    def server_command(self) -> list[str]:
        return Native().command(
            ["virgl_test_server", "--use-egl-surfaceless", f"--socket-path={self.socket}"])

    def command(self, program: Sequence[str], name: str = "", **settings: object) -> list[str]:
        return ["env", "LIBGL_ALWAYS_SOFTWARE=1", "GALLIUM_DRIVER=virpipe",
                f"VTEST_SOCKET_NAME={self.socket}",
                f"LD_PRELOAD={built('lib/vmcg/libvmcg-peer-socket.so')}", *program]


class Daemon(Server):
    """vmcgd on the local transport with one software device. The options are added to its own."""

    label = "vmcg"
    platform = "VMCG"

    def __init__(self, meter: str = "auto", options: Sequence[str] = ()) -> None:
        self.meter = meter
        self.options = options

    def server_command(self) -> list[str]:
        return [built("sbin/vmcgd"), "--transport", "local",
                "--socket", str(self.socket), "--state-dir", str(self.folder / "state"),
                "--device", "software", "--meter", self.meter, *self.options]

    def command(self, program: Sequence[str], name: str = "", **settings: object) -> list[str]:
        return [built("bin/vmcg"), "--socket", str(self.socket), "run", *(["--name", name] if name else []),
                *(f"{key}={value}" for key, value in settings.items()), "--", *program]

    def vmcg(self, *arguments: object) -> str:
        """Runs `vmcg ARGUMENTS` against this daemon and returns what it printed."""
        words = [str(argument) for argument in arguments]
        done = subprocess.run([built("bin/vmcg"), "--socket", str(self.socket), *words],
                              capture_output=True, text=True, timeout=30)
        if done.returncode != 0:
            raise BenchError(f"`vmcg {' '.join(words)}` failed: {done.stderr.strip()}")
        return done.stdout

    def domains(self) -> dict[str, dict[str, Any]]:
        return {domain["name"]: domain for domain in json.loads(self.vmcg("list", "--json"))}
