"""The docs' training loop as it is written, with the real SmolVLM-256M and a real TensorBoard writer."""

import pytest
from huggingface_hub import constants, try_to_load_from_cache

import apieval
from apieval.cli.demo import MODEL
from tests.cli.test_docs import blocks
from tests.conftest import ROOT

pytestmark = pytest.mark.timeout(1200)


def test_batches_get_the_answers_of_single_calls_and_their_scores_reach_tensorboard(monkeypatch):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    # Tests reach only loopback, so this one cannot download the weights.
    if not isinstance(try_to_load_from_cache(MODEL, "model.safetensors"), str):
        pytest.skip("run `apieval demo` first, which downloads the weights")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    calls, generate = [], transformers.GenerationMixin.generate

    def watched(model, **inputs):
        mask = inputs["attention_mask"]
        calls.append({"size": len(mask), "padded": not mask.all(), "gradients": torch.is_grad_enabled()})
        return generate(model, **inputs)

    monkeypatch.setattr(transformers.GenerationMixin, "generate", watched)
    loop = {}
    exec(next(text for _, file, text in blocks(ROOT / "docs/python.md") if file == "train.py"), loop)
    assert [call["size"] for call in calls] == [4, 2, 4, 2]
    assert any(call["padded"] for call in calls) and not any(call["gradients"] for call in calls)

    batched = loop["result"]
    singly = apieval.evaluate_sync(
        loop["settings"].changed(batch_size=None), model=lambda one: loop["answer"]([one])[0]
    )
    assert {row["id"]: row["reply"] for row in batched.run.rows} == {row["id"]: row["reply"] for row in singly.run.rows}
    assert batched.score.tasks["colour"].accuracy == 100

    logged = events.EventAccumulator("logs").Reload()
    for key, number in batched.score.flat("eval/").items():
        assert {event.step: event.value for event in logged.Scalars(key)} == pytest.approx({100: number, 200: number})
    assert "eval/headline" in logged.Tags()["scalars"]
