"""The same questions as an Inspect AI task: python with_inspect.py QUESTIONS EFFORT LOG_FOLDER"""

import json
import sys
from pathlib import Path
from string import ascii_uppercase

import anyio
import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ContentImage, ContentText
from inspect_ai.scorer import choice
from inspect_ai.solver import Generate, Solver, TaskState, multiple_choice, solver
from sampler import image_urls


@solver
def show_frames() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        urls = await anyio.to_thread.run_sync(image_urls, state.metadata)
        images = [ContentImage(image=url, detail="original") for url in urls]
        state.user_prompt.content = [*images, ContentText(text=state.user_prompt.text)]
        return state

    return solve


samples = [
    Sample(
        input=question["question"],
        choices=question["candidates"],
        target=ascii_uppercase[question["candidates"].index(question["answer"])],
        metadata=question,
    )
    for question in map(json.loads, Path(sys.argv[1]).read_text().splitlines())
]
(log,) = inspect_ai.eval(
    inspect_ai.Task(samples, solver=[show_frames(), multiple_choice()], scorer=choice()),
    model="openai/gpt-6-luna",
    reasoning_effort=sys.argv[2],
    log_dir=sys.argv[3],
    # apieval keeps no pixels in its ledger and draws nothing when piped, so Inspect is spared that work too.
    log_images=False,
    log_model_api=False,
    log_realtime=False,
    display="none",
)
sys.exit(log.error and log.error.traceback)
