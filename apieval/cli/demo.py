import json as json_module
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.benchmarks.load import BUNDLED
from apieval.cli.display import Display, run_interruptibly
from apieval.cli.outcome import exit_status, present
from apieval.cli.terminal import JsonFlag, complain, say
from apieval.core.spec import Layer
from apieval.errors import ApievalError
from apieval.run.context import Context
from apieval.run.evaluate import evaluate
from apieval.settings.fields import Settings
from apieval.settings.resolve import resolve

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# Split into tiles, each small frame would cost 13 times the tokens.
_WHOLE_FRAMES = json_module.dumps({"processor_kwargs": {"do_image_splitting": False}})
ENGINE_ARGUMENTS = shlex.join(["--device", "cpu", "--dtype", "float32", "--chat-template-kwargs", _WHOLE_FRAMES])


def cassette_path() -> Path:
    """A wheel has it beside the questions; a checkout keeps it in cassettes/."""
    shipped = BUNDLED / "demo" / "cassette.jsonl"
    return shipped if shipped.exists() else BUNDLED.parents[1] / "cassettes" / "demo.jsonl"


def demo(
    *,
    replay: Annotated[bool, Parameter(show_default=False)] = False,
    out: Path | None = None,
    record: Path | None = None,
    engine_env: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Run SmolVLM-256M on the bundled questions, on the CPU. It needs no key.

    Args:
        replay: Answer from a recording of that run: seconds, and no model.
        out: The run's folder.
        record: Save the responses as a cassette.
        engine_env: The Python environment that has `transformers serve`, if not this one.
    """
    if replay and engine_env:
        raise ApievalError("--replay starts no engine. Leave --engine-env out.")
    if replay:
        say(f"Replaying a recorded run of {MODEL}.")
        settings = Settings(benchmark="demo", replay=cassette_path(), out=out, record=record)
    else:
        places = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        if not engine_env and not shutil.which("transformers", path=places):
            raise ApievalError("The demo's model needs the local extra: pip install '.[local]'. Or try --replay.")
        say("The first start downloads 513 MB. The questions then take about two minutes on two cores.")
        settings = Settings(
            benchmark="demo",
            provider="local",
            model=MODEL,
            temperature=0,
            max_output_tokens=32,
            concurrency=1,
            serve=True,
            server="transformers",
            engine_args=ENGINE_ARGUMENTS,
            engine_env=engine_env,
            out=out,
            record=record,
        )
    context = Context(Display())
    result = run_interruptibly(evaluate(resolve(Layer("flag", settings.given)), context), context)
    present(result, json)
    assert result.run
    if result.stopped:
        complain(result.stopped.message, "Stopped")
    else:
        say("A model this small sees colour and shape, and cannot tell order or direction.")
    say(f"Next: apieval report {shlex.quote(str(result.run.path))} --out report.html")
    return exit_status(result)
