"""Decodes a video's reference frames and does nothing else: python floor.py VIDEO

It prints the CPU seconds that this took, without the imports.
"""

import sys
import time

import av

started = time.process_time()
with av.open(sys.argv[1]) as container:
    stream = container.streams.video[0]
    stream.codec_context.thread_count = 1
    stream.codec_context.skip_frame = "NONREF"
    for _ in container.decode(stream):
        pass
print(time.process_time() - started)
