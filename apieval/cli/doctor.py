from dataclasses import asdict
from typing import Any

from apieval.cli.display import Display
from apieval.cli.flags import with_settings
from apieval.cli.main import BAD_INPUT, OK
from apieval.cli.run import YesFlag
from apieval.cli.signals import run_interruptibly
from apieval.cli.terminal import JsonFlag, say, show, show_json
from apieval.client.pace.stop import StopSignal
from apieval.run.doctor import Finding, examine
from apieval.settings.fields import Settings


@with_settings()
def doctor(*, given: dict[str, Any], yes: YesFlag = False, json: JsonFlag = False) -> int:
    """Send a few tiny requests to check the key, the pictures, the frames, thinking and constraints.

    It takes the flags of `run`, and needs none of the benchmark's data.
    """
    settings = Settings(**given)

    async def collect(_: StopSignal) -> list[Finding]:
        findings = []
        async for finding in examine(settings, Display()):
            (say if json else show)(f"{finding.verdict:<8} {finding.check}: {finding.detail}")
            findings.append(finding)
        return findings

    findings = run_interruptibly(collect)
    healthy = all(finding.verdict != "problem" for finding in findings)
    if json:
        show_json({"ok": healthy, "checks": [asdict(finding) for finding in findings]})
    return OK if healthy else BAD_INPUT
