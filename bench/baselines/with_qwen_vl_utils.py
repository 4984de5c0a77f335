"""One question's frames, as Qwen's own code gets them: python with_qwen_vl_utils.py LIBRARY VIDEO FPS FRAMES PIXELS

It prints the CPU seconds that this took, without the imports, and the shape of the result. It encodes nothing.
"""

import json
import sys
import time

from qwen_vl_utils import vision_process

library, path = sys.argv[1:3]
fps, frames, pixels = map(int, sys.argv[3:])
video = {"video": path, "fps": fps, "max_frames": frames, "max_pixels": pixels, "total_pixels": frames * pixels}
# It would fall back to torchvision in silence.
vision_process.VIDEO_READER_BACKENDS = {library: vision_process.VIDEO_READER_BACKENDS[library]}
vision_process.FORCE_QWENVL_VIDEO_READER = library
started = time.process_time()
shape = vision_process.fetch_video(video).shape
print(json.dumps({"cpu_s": time.process_time() - started, "shape": list(shape)}))
