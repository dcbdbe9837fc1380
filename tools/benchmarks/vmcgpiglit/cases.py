"""Piglit's tests as plain commands: listed from its profiles, or kept in a sample file."""

import ast
import gzip
import shlex
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from vmcgbench.system import BenchError

PIGLIT = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH") / "piglit"
PLATFORM = "surfaceless_egl"


@dataclass(frozen=True)
class Case:
    name: str
    command: tuple[str, ...]  # paths are relative to PIGLIT


def from_profile(profile: str) -> list[Case]:
    """The tests that piglit's own runner would start on PLATFORM, with the arguments that it gives."""
    path = PIGLIT / "tests" / f"{profile}.xml.gz"
    if not path.exists():
        raise BenchError(f"{path} is missing: install Debian's piglit package")
    cases = []
    for test in ElementTree.fromstring(gzip.decompress(path.read_bytes())).iter("Test"):
        options = {option.attrib["name"]: option.attrib["value"] for option in test.iter("option")}
        if PLATFORM not in options.get("require_platforms", PLATFORM):
            continue
        if PLATFORM in options.get("exclude_platforms", ""):
            continue
        if test.attrib["type"] == "cl_prog":
            options["command"] = f"['cl-program-tester', {options['filename']}]"
        program, *arguments = ast.literal_eval(options["command"])
        if test.attrib["type"] == "gl_builtin":
            arguments[0] = f"tests/{arguments[0]}"
        elif not test.attrib["type"].startswith("cl"):
            arguments += ["-auto", "-fbo"] if options["run_concurrent"] == "True" else ["-auto"]
        cases.append(Case(test.attrib["name"], (f"bin/{program}", *arguments)))
    return cases


def read_sample(path: Path) -> list[Case]:
    rows = (line.split("\t") for line in path.read_text().splitlines() if line and not line.startswith("#"))
    return [Case(name, tuple(shlex.split(command))) for name, command in rows]


def write_sample(path: Path, cases: Iterable[Case], reference: str = "virgl_test_server",
                 command: str = "tools/piglit") -> None:
    header = (f"# Quick piglit tests, drawn at random from those that pass on {reference}.\n"
              "# A name, a tab, and a command to run in piglit's folder. Written by\n"
              f"# `{command} --write-sample FILE`.\n")
    path.write_text(header + "".join(f"{case.name}\t{shlex.join(case.command)}\n" for case in cases))
