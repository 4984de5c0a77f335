"""Run by SGLang's own Python. Reads commands and request bodies, and writes what its parsers make of each."""

import argparse
import json
import sys
from pathlib import Path

from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest
from sglang.srt.multimodal.qwen_vl_media_processing import smart_nframes
from sglang.srt.server_args import ServerArgs


def read(body):
    request = ChatCompletionRequest(**body)
    sampling = request.to_sampling_params([], {})
    return {
        "ignored_fields": sorted(body.keys() - ChatCompletionRequest.model_fields.keys()),
        "thinking": request.chat_template_kwargs["enable_thinking"],
        "counts_in_stream": request.stream and request.stream_options.include_usage,
    } | {name: sampling[name] for name in ("max_new_tokens", "regex", "skip_special_tokens")}


if __name__ == "__main__":
    path, parser = Path(sys.argv[1]), argparse.ArgumentParser(allow_abbrev=False)
    given = json.loads(path.read_text())
    ServerArgs.add_cli_args(parser)
    parsed = [parser.parse_args(words[1:]) for words in given["commands"]]
    keep_all = next(arguments.mm_process_config["video"] for arguments in parsed if arguments.mm_process_config)
    found = {
        "models": [arguments.model_path for arguments in parsed],
        "requests": list(map(read, given["bodies"])),
        "kept": [[smart_nframes(config, *video) for video in given["videos"]] for config in ({}, keep_all)],
    }
    path.write_text(json.dumps(found))
