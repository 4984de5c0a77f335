"""What qwen-vl-utils makes of videos. It runs in vLLM's environment, and reads and writes JSON.

Its rules choose the count and the size. The pixels are never decoded, since an hour's would take gigabytes.
"""

import json
import sys

import torch
from qwen_vl_utils import vision_process


def read(element):
    frames, rate, (width, height) = element["facts"]
    count = vision_process.smart_nframes(element, total_frames=frames, video_fps=rate)
    return torch.empty(count, 3, height, width, device="meta"), {}, count / frames * rate


vision_process.VIDEO_READER_BACKENDS[vision_process.get_video_reader_backend()] = read
elements = json.load(sys.stdin)
shapes = [vision_process.fetch_video(element | {"video": ""}, image_patch_size=16).shape for element in elements]
json.dump([[count, width, height] for count, _, height, width in shapes], sys.stdout)
