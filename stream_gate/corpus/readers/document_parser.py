"""The parser subprocess, which converts PDF, Office and mail files into record fields.

It runs as a script and imports nothing from `stream_gate`, so that it starts quickly and its memory
limit applies to the parser alone. It reads pickled `(suffix, content)` requests from stdin, and
writes one JSON line for each. `document_reader.py` is the client.
"""

import email
import email.policy
import html
import json
import os
import pickle
import re
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from email.message import MIMEPart
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, cast

if TYPE_CHECKING:
    from pypdfium2 import PdfPage

RecordFields = dict[str, Any]

PAGE_SEPARATOR = "\n\f"
# A scanned page may have a short text layer, such as a page number or the scanner's watermark.
_MAX_WATERMARK_CHARS, _MIN_SCAN_AREA_FRACTION = 40, 0.5
# Text that was converted to outlines has a path for each glyph. A blank page has a few rules.
_MIN_OUTLINE_OBJECTS = 50
_T1_GLYPHS = dict(enumerate(("ff", "fi", "fl", "ffi", "ffl"), 0x1B)) | str.maketrans(
    "\x10\x11\x15\x16", "“”–—"
)
_T1_LIGATURE = re.compile("[\x1b-\x1f](?<=[a-z].)[a-z]")
_MARKDOWN_ESCAPE = re.compile(r"\\([\\*_`\[\]<>~#])")
_SUPERSCRIPT = re.compile(r"<sup>([^<]*)</sup>")
# The Markdown that office-oxide writes for a page break, or at the start of a slide or sheet.
# An unbounded repetition would take quadratic time on a run of blank lines.
_PAGE_BREAK, _SECTION_START = re.compile(r"\n{2,64}---\n\n"), re.compile(r"\n\n(?=## )")
_MAIL_FIELDS = {"title": "Subject", "from": "From", "to": "To", "cc": "Cc", "date": "Date"}


class _MailBody(NamedTuple):
    text: str
    is_html: bool


def parse_pdf(content: bytes) -> RecordFields:
    import pypdfium2 as pdfium

    try:
        document = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            return {"file_error": "encrypted_file"}
        raise
    page_texts, unreadable_pages = [], []
    with closing(document):
        for index in range(len(document)):
            try:
                with closing(document[index]) as page:
                    text = page.get_textpage().get_text_range().replace("\r\n", "\n")
                    is_unreadable = _is_scanned_page(page, text.strip())
            except pdfium.PdfiumError:
                text, is_unreadable = "", True
            page_texts.append(text)
            if is_unreadable:
                unreadable_pages.append(index + 1)
    fields: RecordFields = {"text": restore_tex_glyphs(PAGE_SEPARATOR.join(page_texts))}
    if not unreadable_pages:
        return fields
    if not fields["text"].strip():
        return {"file_error": "scanned_file"}
    return {**fields, "unreadable_pages": unreadable_pages}


def restore_tex_glyphs(text: str) -> str:
    """Return `text` with the characters that TeX's T1 fonts store at control codes.

    A PDF with bitmap fonts has no Unicode mapping, so PDFium returns those codes.
    """
    return text.translate(_T1_GLYPHS) if _T1_LIGATURE.search(text) else text


def _is_scanned_page(page: PdfPage, text: str) -> bool:
    """Return whether `page` shows content that its extracted `text` lacks."""
    from pypdfium2 import PdfImage

    if len(text) > _MAX_WATERMARK_CHARS:
        return False
    page_objects = list(page.get_objects())
    images = [page_object for page_object in page_objects if isinstance(page_object, PdfImage)]
    if not text:
        return bool(images) or len(page_objects) >= _MIN_OUTLINE_OBJECTS
    bounds = (image.get_bounds() for image in images)
    image_area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(image_area >= _MIN_SCAN_AREA_FRACTION * page.get_width() * page.get_height())


def parse_office_file(
    format_name: Any, page_break: re.Pattern[str], content: bytes
) -> RecordFields:
    from office_oxide import Document, OfficeOxideError

    try:
        # Its plain text lacks list numbers and superscripts.
        markdown = Document.from_bytes(content, format_name).to_markdown()
    except OfficeOxideError as error:
        if "encrypted" in str(error):
            return {"file_error": "encrypted_file"}
        raise
    markdown = _SUPERSCRIPT.sub(r"^\1", page_break.sub(PAGE_SEPARATOR, markdown))
    # Escapes would change a path, a formula or a password.
    return {"text": _MARKDOWN_ESCAPE.sub(r"\1", markdown)}


def parse_mail(content: bytes) -> RecordFields:
    """Return the headers of a message, and its body as `text` or else as `html`."""
    content = content.removeprefix(b"\xef\xbb\xbf")
    message = email.message_from_bytes(content, policy=email.policy.default)
    fields: RecordFields = {
        name: str(message[header]) for name, header in _MAIL_FIELDS.items() if header in message
    }
    if not fields:
        raise ValueError("the file has no mail headers")
    if message.get_content_type() == "multipart/encrypted" or "enveloped-data" in str(
        message.get_param("smime-type")
    ):
        return {"file_error": "encrypted_file"}
    if names := [name for part in message.walk() if (name := part.get_filename())]:
        fields["attachments"] = names
    bodies = _collect_bodies(message)
    if not _has_html(bodies):
        return {**fields, "text": "\n".join(body.text for body in bodies)}
    fragments = (text if is_html else f"<pre>{html.escape(text)}</pre>" for text, is_html in bodies)
    return {**fields, "html": "\n".join(fragments)}


def _collect_bodies(part: MIMEPart[Any, Any]) -> list[_MailBody]:
    """Return the non-blank inline text parts in `part`. Among alternatives, prefer plain text."""
    content_type = part.get_content_type()
    if part.is_attachment():
        return []
    if content_type in ("text/plain", "text/html"):
        text = _decode_text_part(part).replace("\r\n", "\n")
        return [_MailBody(text, content_type == "text/html")] if text.strip() else []
    if content_type == "message/rfc822":
        return _collect_forwarded_bodies(cast("MIMEPart[Any, Any]", part.get_payload(0)))
    if part.get_content_maintype() != "multipart":
        return []
    # The later parts of a report, such as a bounce, are status codes and the returned message.
    children = islice(part.iter_parts(), 1 if content_type == "multipart/report" else None)
    bodies_by_part = [bodies for child in children if (bodies := _collect_bodies(child))]
    if content_type == "multipart/alternative":
        return min(bodies_by_part, key=_has_html, default=[])
    return [body for bodies in bodies_by_part for body in bodies]


def _collect_forwarded_bodies(message: MIMEPart[Any, Any]) -> list[_MailBody]:
    """Return the bodies of `message`, after a marker that stops their removal as a quoted reply."""
    headers = "".join(
        f"{header}: {message[header]}\n" for header in _MAIL_FIELDS.values() if header in message
    )
    introduction = _MailBody(f"---------- Forwarded message ----------\n{headers}", is_html=False)
    return [introduction, *_collect_bodies(message)]


def _has_html(bodies: list[_MailBody]) -> bool:
    return any(body.is_html for body in bodies)


def _decode_text_part(part: MIMEPart[Any, Any]) -> str:
    """Return the text of `part`, decoded as UTF-8 if its charset is missing or unknown."""
    payload = cast("bytes", part.get_payload(decode=True))
    try:
        return payload.decode(part.get_content_charset() or "utf-8", errors="replace")
    except LookupError:
        return payload.decode(errors="replace")


_PARSERS: dict[str, Callable[[bytes], RecordFields]] = {
    ".pdf": parse_pdf,
    ".docx": partial(parse_office_file, "docx", _PAGE_BREAK),
    ".pptx": partial(parse_office_file, "pptx", _SECTION_START),
    ".xlsx": partial(parse_office_file, "xlsx", _SECTION_START),
    ".eml": parse_mail,
}


def _handle_request(suffix: str, content: bytes, max_text_chars: int) -> str:
    try:
        fields = _PARSERS[suffix](content)
        if len(fields.get("text") or fields.get("html", "")) > max_text_chars:
            fields = {"file_error": "file_too_large"}
        return json.dumps(fields)
    except MemoryError:
        return json.dumps({"file_error": "file_too_large"})
    except Exception:  # noqa: BLE001 (each library has its own types, and messages quote the file)
        return json.dumps({"file_error": "corrupt_file"})


def serve_requests(timeout_seconds: int, max_memory_bytes: int, max_text_chars: int) -> None:
    """Answer requests until stdin closes. SIGALRM ends the process if a request times out."""
    requests, responses = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # A library that prints must not corrupt a response.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS does not support this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (max_memory_bytes, max_memory_bytes))
    # Import before any request, so that a broken installation is not reported as a corrupt file.
    import office_oxide  # noqa: F401
    import pypdfium2  # noqa: F401

    print("ready", file=responses, flush=True)
    while requests.peek():
        suffix, content = pickle.load(requests)
        signal.alarm(timeout_seconds)
        response = _handle_request(suffix, content, max_text_chars)
        signal.alarm(0)
        print(response, file=responses, flush=True)


if __name__ == "__main__":
    serve_requests(*map(int, sys.argv[1:]))
