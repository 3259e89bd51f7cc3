"""The form in which the kernels read a batch of texts."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from stream_gate.text.batch_buffer import PADDING
from stream_gate.text.scan import Indices, Scan
from stream_gate.text.unicode import Bytes


def decode_text(text_bytes: bytes | memoryview) -> str:
    return str(text_bytes, "utf-8", "surrogatepass")


class TextBuffer(NamedTuple):
    """UTF-8 texts, each followed by an LF, and then `PADDING` NULs.

    `starts` has the offset of each text, and lastly that of the padding.
    """

    data: Bytes
    starts: Indices

    @classmethod
    def from_bytes(cls, texts: list[bytes]) -> TextBuffer:
        starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
        return cls(np.frombuffer(b"\n".join([*texts, bytes(PADDING)]), np.uint8), np.array(starts))

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> TextBuffer:
        return cls.from_bytes([text.encode("utf-8", "surrogatepass") for text in texts])

    @classmethod
    def from_scan(cls, scan: Scan) -> TextBuffer:
        starts = np.empty(len(scan.documents) + 1, np.intp)
        starts[:-1], starts[-1] = scan.documents["start"], len(scan.text) - PADDING
        return cls(scan.text, starts)

    def get_bytes(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.starts[row + 1] - 1].tobytes()

    def find_rows_containing(self, values: Iterable[str]) -> Iterator[tuple[str, int]]:
        """Yield each of `values` with each row whose text contains it."""
        data, starts = self.data.tobytes(), self.starts.tolist()
        for value in values:
            value_bytes, next_row = value.encode("utf-8", "surrogatepass"), 0
            while (offset := data.find(value_bytes, starts[next_row])) >= 0:
                next_row = bisect_right(starts, offset)
                yield value, next_row - 1
