"""SmolVLM-256M as a function in this process, as a training loop would score its checkpoint."""

from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

import apieval
from apieval.cli.demo import MODEL

pytestmark = pytest.mark.timeout(1200)


def test_the_model_in_this_process_gets_the_colours_right():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    # Tests reach only loopback, so this one cannot download the weights.
    if not isinstance(weights := try_to_load_from_cache(MODEL, "model.safetensors"), str):
        pytest.skip("run `apieval demo` first, which downloads the weights")
    folder = Path(weights).parent
    processor = transformers.AutoProcessor.from_pretrained(folder, do_image_splitting=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    gradients = []

    def answer(request):
        gradients.append(torch.is_grad_enabled())
        content = [*({"type": "image"} for _ in request.frames), {"type": "text", "text": request.text}]
        prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        inputs = processor(text=prompt, images=list(request.frames), return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=16, do_sample=False)
        return processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    with torch.no_grad():
        result = apieval.evaluate_sync(apieval.Settings(benchmark="demo", task="colour", frames=1), model=answer)
    assert (result.score.micro, gradients) == (100, [False] * 4), result.run.rows
