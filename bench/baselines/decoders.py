"""Evenly spread frames of a video as JPEG, as other harnesses get them: python decoders.py LIBRARY VIDEO COUNT

It prints the CPU seconds that this took, without the imports, and the bytes of each frame.
"""

import io
import json
import sys
import time

from PIL import Image

JPEG_QUALITY = 90
library, path, count = sys.argv[1], sys.argv[2], int(sys.argv[3])


def middles(frames: int) -> list[int]:
    return [int((index + 0.5) * frames / count) for index in range(count)]


# One thread costs each library the least CPU time.
if library == "decord":
    import decord

    started = time.process_time()
    reader = decord.VideoReader(path, num_threads=1)
    pictures = reader.get_batch(middles(len(reader))).asnumpy()
else:
    from torchcodec.decoders import VideoDecoder

    started = time.process_time()
    decoder = VideoDecoder(path, dimension_order="NHWC", num_ffmpeg_threads=1)
    pictures = decoder.get_frames_at(middles(len(decoder))).data.numpy()
sizes = []
for picture in pictures:
    Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    sizes.append(jpeg.tell())
print(json.dumps({"cpu_s": time.process_time() - started, "sizes": sizes}))
