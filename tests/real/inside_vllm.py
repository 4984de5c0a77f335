"""Run by vLLM's own Python. Reads request bodies and commands, and writes what the server would make of each."""

import json
import sys
from pathlib import Path

from PIL import Image
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.multimodal.media import MediaConnector
from vllm.reasoning import ReasoningParserManager
from vllm.sampling_params import SamplingParams
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.structured_output.backend_xgrammar import validate_xgrammar_grammar


def load(body, folder):
    request = ChatCompletionRequest(**body)
    url = body["messages"][0]["content"][0]["video_url"]["url"]
    frames, metadata = MediaConnector(request.media_io_kwargs).fetch_video(url).media
    folder.mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{index:04}.png")
    if constraint := request.extract_structured_outputs():
        validate_xgrammar_grammar(SamplingParams(structured_outputs=constraint))
    return {
        "fps": metadata["fps"],
        "samples_again": metadata["do_sample_frames"],
        "ignored_fields": sorted(request.model_extra),
        "constrained": constraint is not None,
        "thinking": request.build_chat_params(None, "auto").chat_template_kwargs.get("enable_thinking"),
    }


def parse(commands):
    parser, serve = FlexibleArgumentParser(), ServeSubcommand()
    serve.subparser_init(parser.add_subparsers(dest="subparser"))
    for words in commands:
        serve.validate(arguments := parser.parse_args(words))
        if arguments.reasoning_parser:
            ReasoningParserManager.get_reasoning_parser(arguments.reasoning_parser)
        yield arguments.model_tag


if __name__ == "__main__":
    place = Path(sys.argv[1])
    (place / "parsed.json").write_text(json.dumps(list(parse(json.loads((place / "commands.json").read_text())))))
    bodies = json.loads((place / "bodies.json").read_text())
    (place / "loaded.json").write_text(json.dumps({name: load(body, place / name) for name, body in bodies.items()}))
