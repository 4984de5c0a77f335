"""What a packet's bytes show without decoding them."""

_START_CODE = b"\0\0\1"
# For H.264 and HEVC: the byte of the codec's header that says how wide the length before each unit is.
_LENGTH_WIDTH_AT = {"h264": 4, "hevc": 21}
# Where a keyframe states its size.
_SIZE_BYTES = {"vp8": slice(6, 10), "vp9": slice(4, 9)}
# An AVI stands in for a dropped MPEG-4 frame with a few bytes of padding.
_PADDING_BYTES = 8


class Bitstream:
    def __init__(self, codec: str, header: bytes | None) -> None:
        self._codec, self._length_width = codec, 0
        at = _LENGTH_WIDTH_AT.get(codec)
        if at and header and len(header) > at and not header.startswith((_START_CODE, b"\0" + _START_CODE)):
            self._length_width = (header[at] & 3) + 1

    def is_malformed(self, data: memoryview) -> bool:
        """True only where no decoder could read the packet."""
        if self._codec in _LENGTH_WIDTH_AT:
            # A unit never holds three zero bytes in a row, except as padding at its end.
            return not any(any(unit[2:5]) or 0 < len(unit) <= 2 for unit in self._units(data))
        if self._codec == "vp9":
            return data[0] >> 6 != 0b10
        if self._codec == "vp8":
            first_partition_bytes = int.from_bytes(data[:3], "little") >> 5
            return not 0 < first_partition_bytes < len(data)
        if self._codec == "mpeg4":
            return len(data) > _PADDING_BYTES and data[:3] != _START_CODE and _START_CODE not in bytes(data)
        return False

    def size_header(self, keyframe: memoryview) -> bytes | None:
        """Bytes that change whenever the size of the picture does. None for a codec that is not known here."""
        if self._codec in _SIZE_BYTES:
            return bytes(keyframe[_SIZE_BYTES[self._codec]])
        if self._codec in _LENGTH_WIDTH_AT:
            return b"".join(unit for unit in self._units(keyframe) if unit and self._is_sequence_header(unit[0]))
        return None

    def _is_sequence_header(self, first_byte: int) -> bool:
        return first_byte & 0x1F == 7 if self._codec == "h264" else first_byte >> 1 == 33

    def _units(self, data: memoryview) -> list[memoryview]:
        units, at, width = [], 0, self._length_width
        while width and at + width < len(data):
            length = int.from_bytes(data[at : at + width])
            at += width + length
            if not length or at > len(data):
                break
            units.append(data[at - length : at])
        if width and at <= len(data):
            return units
        if width and _START_CODE not in (data[:3], data[1:4]):
            return []
        return [memoryview(unit) for unit in bytes(data).split(_START_CODE)[1:]]
