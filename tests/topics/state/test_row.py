import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_gate import RefusalError
from stream_gate.pipeline.records import Fields
from stream_gate.topics.headers import SourcePosition
from stream_gate.topics.state.field_digests import FieldDigester
from stream_gate.topics.state.row import (
    HeldCopy,
    Location,
    Row,
    Status,
    compute_row_key,
    decode_state,
    encode_state,
)

SOURCE = SourcePosition("raw", 1, 2, 3, "id")
ROW = Row(
    Status.INDEXED,
    SOURCE,
    3,
    4,
    "sha256:ab",
    FieldDigester(Fields()).digest_fields({"acl": ["hr"]}),
    5,
    6,
    b"a",
    7,
    Location(8, 7, 9),
    Location(8, 7, 9),
    (HeldCopy(SOURCE, 1, b"k"),),
    ((10, 11),),
    True,
)
# Format 1. Every later release must read these bytes as `ROW`.
STORED_KEY = bytes.fromhex("e8b7be43d5410ed6479d66ba1ad44fa8")
STORED_VALUE = bytes.fromhex(
    "01dc00100195a3726177010203a269640304a97368613235363a6162c40cc4793a01ecc3953cbfeb887c0506"
    "c40161079308070993080709919395a3726177010203a2696401c4016b91920a0bc3c2"
)


def test_the_stored_format_is_stable():
    assert (compute_row_key(b"a"), decode_state(Row, STORED_VALUE)) == (STORED_KEY, ROW)


def test_fields_that_a_later_release_appends_are_skipped():
    fields = msgspec.msgpack.decode(encode_state(ROW)[1:])
    assert decode_state(Row, b"\1" + msgspec.msgpack.encode([*fields, "new"])) == ROW


def test_a_later_format_is_refused():
    with pytest.raises(RefusalError, match="format 2"):
        decode_state(Row, b"\2" + STORED_VALUE[1:])


@given(st.integers(1, len(STORED_VALUE) - 1), st.binary(max_size=3))
def test_a_damaged_row_is_none_or_a_row(index, replacement):
    row = decode_state(Row, STORED_VALUE[:index] + replacement + STORED_VALUE[index + 1 :])
    assert row is None or decode_state(Row, encode_state(row)) == row
