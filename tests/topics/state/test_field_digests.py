import pytest

from stream_gate.pipeline.records import Fields
from stream_gate.topics.state.field_digests import FieldDigester, has_same_fields

DIGESTER = FieldDigester(Fields(status="http.status"), ["crawl.id"])
ROW = {
    "text": "Old.",
    "title": "Old",
    "acl": {"hr": True, "staff": True},
    "http": {"status": 200},
    "crawl": {"id": 1, "depth": 2},
    "metadata": {"tenant": "a", "fetchedAt": 1_700_000_000},
    "seen": "2027-01-01T10:00:00Z",
    "created": "alice",
}


@pytest.mark.parametrize(
    ("failed_row", "is_same"),
    [
        ({}, True),
        ({"text": "", "title": "Error", "http": {"status": 503}, "crawl": {"id": 2}}, True),
        ({"metadata": {"fetchedAt": 1_800_000_000}, "seen": "2027-02-02T11:00:00Z"}, True),
        ({"acl": {"staff": True, "hr": True}, "owner": None, "warc_record_id": "x"}, True),
        ({"acl": {"hr": True}}, False),
        ({"acl": None}, False),
        ({"owner": "hr"}, False),
        ({"crawl": {"depth": 3}}, False),
        ({"metadata": {"tenant": "b"}}, False),
        ({"created": "bob"}, False),
        ({"\ud83d": "\ud83d"}, False),
        (dict.fromkeys(map(str, range(1000))), False),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_only_the_fields_that_describe_the_document_are_compared(failed_row, is_same):
    assert (
        has_same_fields(DIGESTER.digest_fields(ROW), DIGESTER.digest_fields(failed_row)) is is_same
    )
