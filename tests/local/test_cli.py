"""The operator's commands, and what they refuse."""

import json
import socket

import pytest
from support import refusal, renders, run, vmcg
from vmcgbench.backends import Daemon
from vmcgbench.system import built, end_group, wait_until


def shares(daemon):
    return {name: (row["weight"], row["cap"], row["reserve"]) for name, row in daemon.domains().items()}


def transfers(daemon):
    return [(row["from"], row["to"], row["percent"]) for row in json.loads(daemon.vmcg("credit-transfer", "--json"))]


def restart(daemon):
    end_group(daemon.process, grace_s=0)
    daemon.start()


def test_list_has_the_promised_keys(daemon):
    daemon.vmcg("attach", "desk", "weight=512")
    assert renders(daemon, "desk")
    desk = daemon.domains()["desk"]
    assert {"name", "domid", "state", "device", "weight", "cap", "reserve", "gpu_time_ns", "credit_ns", "lent_ns",
            "borrowed_ns", "memory_bytes", "worker_pid", "engines"} <= desk.keys()
    assert all({"time_ns", "blocks"} <= desk["engines"][engine].keys() for engine in ("render", "compute", "video"))
    assert (desk["device"], desk["weight"]) == ("gpu0", 512)
    assert desk["engines"]["render"]["blocks"] > 0
    assert 0 < desk["engines"]["render"]["time_ns"] <= desk["gpu_time_ns"]


def test_a_worker_starts_on_first_use(daemon):
    daemon.vmcg("attach", "desk")
    assert daemon.domains()["desk"]["worker_pid"] is None
    assert renders(daemon, "desk")
    assert daemon.domains()["desk"]["worker_pid"] > 0


@pytest.mark.parametrize("meter, shown", [("auto", "cpu"), ("hold", "hold")])
def test_info_says_that_the_device_is_software(meter, shown):
    with Daemon(meter) as daemon:
        assert "a software device, not a GPU" in daemon.vmcg("info")
        device, = json.loads(daemon.vmcg("info", "--json"))["devices"]
        assert (device["meter"], device["engines"]["render"]) == (shown, "software")


def test_sched_credit_is_like_xls(daemon):
    daemon.vmcg("attach", "desk")
    assert daemon.vmcg("sched-credit", "-d", "desk", "-w", 512) == ""
    assert daemon.vmcg("sched-credit", "--domain=1", "--cap=50", "--reserve", 10) == ""
    titles, row = daemon.vmcg("sched-credit").splitlines()
    assert titles.startswith("%-33s %4s %6s %4s" % ("Name", "ID", "Weight", "Cap"))
    assert row.startswith("%-33s %4d %6d %4d" % ("desk", 1, 512, 50))
    assert daemon.vmcg("sched-credit", "-s", "-t", 5, "-r", 500) == ""
    assert "tslice=5ms ratelimit=500us" in daemon.vmcg("sched-credit", "-s")


@pytest.mark.parametrize("command, named", [
    ("sched-credit -d desk -w 0", 'weight "0"'),
    ("sched-credit -d desk -w 65536", 'weight "65536"'),
    ("sched-credit -d desk -w heavy", 'weight "heavy"'),
    ("sched-credit -d desk -w 9 -c 101", 'cap "101"'),
    ("sched-credit -d dusk -w 9", '"dusk"'),
    ("sched-credit -d 77 -w 9", '"77"'),
    ("sched-credit -d desk -w 9 --reserve 41", "40% left"),
    ("sched-credit -d media -c 50", "cap"),
    ("sched-credit -s -t 0", "time slice of 0 ms"),
    ("sched-credit -s -t 1 -r 2000", "rate limit of 2000 us"),
    ("credit-transfer desk desk 10", "itself"),
    ("credit-transfer desk media 101", "101%"),
    ("credit-transfer desk batch 31", "30% left"),
    ("credit-transfer desk dusk 10", '"dusk"'),
    ("credit-transfer desk batch 5 --for soon", '"soon"'),
    ("attach desk", "already attached"),
    ("attach new wieght=1", '"wieght"'),
    ("attach new reserve=50", "40% left"),
    ("attach new device=gpu9", '"gpu9"'),
    ("detach dusk", '"dusk"'),
])
def test_a_refusal_names_its_cause_and_changes_nothing(daemon, command, named):
    for domain in ["desk"], ["media", "reserve=60"], ["batch"]:
        daemon.vmcg("attach", *domain)
    daemon.vmcg("credit-transfer", "desk", "media", 70)
    store = daemon.folder / "state/settings.json"
    before = shares(daemon), transfers(daemon), store.read_text()
    assert named in refusal(daemon, *command.split())
    assert (shares(daemon), transfers(daemon), store.read_text()) == before


@pytest.mark.parametrize("command", ["", "frobnicate", "sched-credit -w 5", "attach", "run", "credit-transfer a b"])
def test_wrong_usage_is_status_2(daemon, command):
    done = vmcg(daemon, *command.split())
    assert done.returncode == 2 and done.stderr


def test_a_missing_daemon_is_named(tmp_path):
    done = run([built("bin/vmcg"), "--socket", tmp_path / "none", "list"])
    assert done.returncode == 1 and "none" in done.stderr and "Start vmcgd" in done.stderr


def test_attach_says_which_keys_have_no_effect(daemon):
    done = vmcg(daemon, "attach", "desk", "weight=1", "cap=9", "reserve=2", "memory=64", "device=gpu0", "screens=1",
                "backend=other")
    assert done.returncode == 0
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["memory=", "screens=", "backend="]


def test_a_name_stays_text(daemon):
    name = '../a "b" $(c) {} %s ü'
    daemon.vmcg("attach", name, "weight=7")
    assert renders(daemon, name)
    restart(daemon)
    daemon.vmcg("attach", name)
    assert shares(daemon) == {name: (7, 0, 0)}
    assert "\\x0a" in refusal(daemon, "attach", "two\nlines")


def test_settings_outlive_the_daemon_until_they_are_forgotten(daemon):
    daemon.vmcg("attach", "desk")
    daemon.vmcg("attach", "media")
    daemon.vmcg("sched-credit", "-d", "desk", "-w", 99, "-c", 40)
    daemon.vmcg("credit-transfer", "desk", "media", 25)
    restart(daemon)
    daemon.vmcg("attach", "desk")
    assert shares(daemon) == {"desk": (99, 40, 0)} and transfers(daemon) == [("desk", "media", 25)]
    daemon.vmcg("forget", "desk")
    assert shares(daemon) == {"desk": (256, 0, 0)} and transfers(daemon) == []


def test_a_damaged_store_is_reported_and_kept(daemon):
    (daemon.folder / "state/settings.json").write_text('{"version": 1, "doma')
    restart(daemon)
    daemon.vmcg("attach", "desk", "weight=5")
    assert "is damaged" in daemon.log()
    assert (daemon.folder / "state/settings.json.damaged-1").read_text() == '{"version": 1, "doma'


def test_a_transfer_ends_by_itself_or_by_0(daemon):
    for name in "a", "b":
        daemon.vmcg("attach", name)
    for end in lambda: daemon.vmcg("credit-transfer", "a", "b", 0), lambda: None:
        daemon.vmcg("credit-transfer", "a", "b", 50, "--for", "3s")
        assert daemon.domains()["b"]["entitlement"] == pytest.approx(0.75)
        end()
        wait_until(lambda: daemon.domains()["b"]["entitlement"] == pytest.approx(0.5), "the transfer to end")


def test_the_last_attach_is_refused_when_the_grant_budget_is_spent():
    with Daemon(options=["--grant-budget", "4"]) as daemon:
        for name in "a", "b", "c":
            daemon.vmcg("attach", name)
        assert "grant budget of 4 MiB" in refusal(daemon, "attach", "d")
        assert renders(daemon, "c")
        daemon.vmcg("detach", "a")
        daemon.vmcg("attach", "d")


@pytest.mark.parametrize("request_bytes", [b"junk\n", b"[]\n", b'{"command": 3}\n', b"[" * 9999 + b"\n",
                                           b"x" * 70000], ids=["junk", "array", "type", "deep", "long"])
def test_a_malformed_request_gets_an_error(daemon, request_bytes):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(daemon.socket))
        client.sendall(request_bytes)
        assert "error" in json.loads(client.makefile().readline())
    assert daemon.domains() == {}


def test_a_stored_reservation_that_no_longer_fits_does_not_lock_its_domain_out(daemon):
    daemon.vmcg("attach", "first", "reserve=60")
    daemon.vmcg("detach", "first")
    daemon.vmcg("attach", "second", "reserve=60")
    daemon.vmcg("attach", "first")
    assert shares(daemon) == {"first": (256, 0, 0), "second": (256, 0, 60)}
    assert "first: attached without its stored reservation" in daemon.log()


@pytest.mark.parametrize("name, line, named", [("desk", "cap=10,reserve=50", "above the cap"), ("123", "", '"123"')])
def test_check_config_refuses_what_the_daemon_would(tmp_path, name, line, named):
    (tmp_path / "guest.cfg").write_text(f"name = '{name}'\nvmcg = [ '{line}' ]\n")
    done = run([built("bin/vmcg"), "check-config", tmp_path / "guest.cfg"])
    assert done.returncode == 1 and named in done.stderr
