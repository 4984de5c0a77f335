"""Made-up questions of the benchmarks of Qwen3-VL's card, each in the folder where a run looks for it."""

from pathlib import Path

from apieval.benchmarks.spec import built_in
from tests.benchmarks.samples import SAMPLES, write
from tests.benchmarks.test_more_samples import DOWNLOADS, Clip

CARD = ("mvbench", "videomme", "mlvu", "lvbench", "charades_sta", "videommmu", "mmvu")


def write_card(names=CARD):
    for name in names:
        files = SAMPLES[name].files if name in SAMPLES else _unpacked(DOWNLOADS[name][0])
        write(files, Path(built_in(name).folder or name))


def _unpacked(download):
    files = {}
    for path, value in download.items():
        members = value if path.endswith(".zip") else {path: value}
        files |= {name: None if isinstance(member, Clip) else member for name, member in members.items()}
    return {name: value for name, value in files.items() if not name.startswith(("__MACOSX", "question_only"))}
