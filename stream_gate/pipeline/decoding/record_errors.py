"""The issues for records that contain no document to judge."""

import re
from http import HTTPStatus
from numbers import Real

from stream_gate.core.verdict import Issue

MAX_FILE_BYTES, MAX_PARSER_MEMORY_BYTES, PARSER_TIMEOUT_SECONDS = 256 * 2**20, 2**30, 60
# The message for each `file_error` that a reader writes in place of a file's text.
_FILE_ERROR_MESSAGES = {
    "scanned_file": "The file is a scan with no text. It needs OCR.",
    "encrypted_file": "The file is encrypted. It cannot be read without its password or key.",
    "corrupt_file": "The file is corrupt, or is not in the format that its extension names.",
    "file_too_large": (
        f"The file is over {MAX_FILE_BYTES >> 20} MiB, or its content is over the size limit."
    ),
    "parser_timeout": f"The parser did not finish the file in {PARSER_TIMEOUT_SECONDS} seconds.",
    "parser_crashed": (
        f"The parser crashed on the file, or needed over {MAX_PARSER_MEMORY_BYTES >> 30} GiB."
    ),
}
FILE_ERROR_CODES = tuple(_FILE_ERROR_MESSAGES)
DECODE_ERROR_CODES = (
    *FILE_ERROR_CODES,
    "invalid_json",
    "invalid_avro",
    "invalid_encoding",
    "missing_text",
    "record_too_large",
    "unknown_schema",
)
# The issue codes of valid records that report a change to a document or a failed fetch.
DELETED, FAILED_FETCH, TEXT_UNCHANGED = EVENT_CODES = ("deleted", "failed_fetch", "text_unchanged")

_DELETION_STATUS_CODES = (301, 308, 401, 404, 410, 451)
_STATUS_PATTERN = re.compile(r"\s*(\d{3})(?:\.0*)?(?:\s.*)?")


class DeletionIssue(Issue):
    """An issue that means the document was deleted.

    Other issues do not affect the indexed version.
    """

    __slots__ = ()


DELETED_ISSUE = DeletionIssue(DELETED, "The change event deletes the document.")
TRUNCATED_ISSUE = DeletionIssue(DELETED, "The change event deletes every document of its table.")
TEXT_UNCHANGED_ISSUE = Issue(
    TEXT_UNCHANGED, "The change event leaves out the text because it did not change."
)
SUPERSEDED_ISSUE = Issue("superseded", "The gate has already read a later version or a deletion.")


def is_unchanged_issue(issue: Issue) -> bool:
    """Return whether `issue` means that the source still has the previous text."""
    return issue.code == TEXT_UNCHANGED or (issue.code, issue.value) == (FAILED_FETCH, 304)


def get_file_error(code: object) -> Issue | None:
    """Return the issue for a record whose `file_error` is `code`, or None if it is no such code."""
    if not (isinstance(code, str) and code in _FILE_ERROR_MESSAGES):
        return None
    # Encrypting a file restricts who may read it, so its earlier text must leave the index.
    issue_type = DeletionIssue if code == "encrypted_file" else Issue
    return issue_type(code, _FILE_ERROR_MESSAGES[code])


def get_http_status_error(status: object) -> Issue | None:
    """Return a `failed_fetch` issue for `status`, or None if it is a full success or missing."""
    is_nan = isinstance(status, Real) and status != status
    # pandas represents None as NaN or NA.
    if status is None or is_nan or type(status).__name__ == "NAType" or status == "":
        return None
    status_match = (
        _STATUS_PATTERN.fullmatch(str(status)) if isinstance(status, Real | str) else None
    )
    if status_match is None:
        return Issue(
            FAILED_FETCH, "The status field is not an HTTP status, so the fetch counts as failed."
        )
    status_code = int(status_match[1])
    if status_code in _DELETION_STATUS_CODES:
        return DeletionIssue(
            FAILED_FETCH,
            f"The fetch got HTTP {status_code}: the document is gone.",
            value=status_code,
        )
    if status_code == HTTPStatus.PARTIAL_CONTENT:
        return Issue(FAILED_FETCH, "The fetch got only a part of the page.", value=status_code)
    if 200 <= status_code < 300:
        return None
    return Issue(FAILED_FETCH, f"The fetch failed with HTTP {status_code}.", value=status_code)
