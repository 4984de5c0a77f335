"""The array job of docs/local-servers.md, word for word, on a real Slurm of one node. Its engine is a stand-in."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

from tests import clips
from tests.conftest import ROOT, wait_until
from tests.local.conftest import STAND_IN
from tests.real.servers import free_port, installed, kept

pytestmark = pytest.mark.timeout(1200)
MODEL, VIDEOS, QUESTIONS = "Qwen/Qwen3-VL-8B-Instruct", 16, 160
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={place}/munge.socket,cred_expire=10
StateSaveLocation={place}/state
SlurmdSpoolDir={place}/spool
SlurmctldPidFile={place}/slurmctld.pid
SlurmdPidFile={place}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=16 Gres=gpu:2
PartitionName=all Nodes=n1 Default=YES
"""


@pytest.fixture
def slurm(monkeypatch):
    """Runs one of Slurm's commands."""
    installed("")
    host = socket.gethostname().partition(".")[0]
    assert socket.gethostbyname(host).startswith("127."), "Slurm listens at the host name's address: make it loopback"
    with contextlib.ExitStack() as stack:
        place = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        (place / "slurm.conf").write_text(CONFIG.format(host=host, place=place, ports=[free_port(), free_port()]))
        (place / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        # Slurm wants a device file for each GPU.
        (place / "gres.conf").write_text("Name=gpu File=/dev/null,/dev/zero\n")
        (place / "key").write_bytes(os.urandom(128))
        (place / "key").chmod(0o600)
        monkeypatch.setenv("SLURM_CONF", str(place / "slurm.conf"))
        files = [f"--{name}-file={place}/{name}" for name in ("key", "pid", "seed")]
        stack.enter_context(kept(["munged", "-F", "-f", f"--socket={place}/munge.socket", *files], Path("munged.log")))
        wait_until((place / "munge.socket").exists)
        stack.enter_context(kept(["slurmctld", "-D"], Path("slurmctld.log")))
        stack.enter_context(kept(["slurmd", "-D", "-N", "n1"], Path("slurmd.log")))

        def call(*words, check=True):
            time.sleep(0.2)
            return subprocess.run(words, check=check, capture_output=True, text=True).stdout.strip()

        wait_until(lambda: call("sinfo", "-h", "-o", "%T", check=False) == "idle")
        yield call
        call("scancel", "--partition", "all")
        wait_until(lambda: not call("squeue", "-h"))


def make_home(home):
    """What the script expects: TVBench, an environment with vLLM, and apieval on the path."""
    for clip in range(VIDEOS):
        clips.make(home / f"data/TVBench/video/action_count/{clip}.mp4", clip)
    rows = [
        {"video": f"{n % VIDEOS}.mp4", "question": f"{n}?", "candidates": list("0123"), "answer": str(n % 4)}
        for n in range(QUESTIONS)
    ]
    clips.write_lines(home / "data/TVBench/json/action_count.json", [rows])
    programs = {
        "envs/vllm/bin/vllm": f"#!{sys.executable}{STAND_IN}",
        "bin/apieval": f'#!/bin/sh\nexec {sys.executable} -m apieval "$@"\n',
    }
    for name, text in programs.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text)
        (home / name).chmod(0o755)


def test_a_requeued_array_scores_as_one_run_and_repeats_only_what_was_in_flight(
    slurm, cli, fake, tmp_path, monkeypatch
):
    make_home(tmp_path)
    page = (ROOT / "docs/local-servers.md").read_text()
    Path("job.sh").write_text(re.search(r"```bash\n(#!/bin/bash.*?)```", page, re.DOTALL)[1])
    variables = {
        "HOME": tmp_path,
        "SLURM_TMPDIR": tmp_path,
        "TMPDIR": tmp_path,
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
    }
    for name, value in (variables | {"STAND_IN_STARTS": "starts.jsonl", "STAND_IN_FAKE": fake.url[7:]}).items():
        monkeypatch.setenv(name, str(value))
    fake.server, fake.flags = "vllm", {"model": MODEL}
    common = ["--provider", "local", "--base-url", fake.url, "--media", "video", "--data", "data/TVBench", "--json"]
    first = {row["prompt"] for row in cli("run", *common, "--shard", "0/8", "--out", "trial").rows}
    whole = cli("run", *common, "--out", "unsharded")
    fake.served.clear()

    # The first shard gets six answers, and its other requests hang until it has been requeued.
    def asked():
        return [seen.text for seen in fake.served if seen.text in first]

    hung, requeued = [], False

    def latency(seen):
        hangs = seen.text in first and not requeued and len(asked()) > 6
        hung.extend([seen.text] * hangs)
        return 60 * hangs

    fake.latency = latency
    job, ledger = slurm("sbatch", "--parsable", "job.sh"), tmp_path / "runs/qwen/shard-0/ledger.jsonl"
    wait_until(lambda: hung and ledger.read_text().count("\n") == 6, 300)
    time.sleep(1)
    requeued = True
    slurm("scontrol", "requeue", f"{job}_0")
    wait_until(lambda: not slurm("squeue", "-h"), 900)

    merged = cli("merge", *sorted(tmp_path.glob("runs/qwen/shard-*")), "--out", "runs/qwen/whole")
    ours, theirs = cli("score", "runs/qwen/whole", "--json").json, whole.json
    assert 0 < theirs["micro"] < 100, merged.err
    assert {name: ours[name] for name in ("macro", "micro", "tasks", "intervals")} == {
        name: theirs[name] for name in ("macro", "micro", "tasks", "intervals")
    }
    times = Counter(seen.text for seen in fake.served)
    assert (len(times), sorted((times - Counter(times.keys())).elements())) == (QUESTIONS, sorted(hung))
    starts = clips.read_lines(Path("starts.jsonl"))
    assert len(starts) == 9
    assert not [pid for start in starts for pid in start["pids"] if _is_running(pid)]
    assert json.loads((ledger.parent / "run.json").read_text())["stopped"] is None


def _is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False
