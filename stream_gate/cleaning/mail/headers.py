"""Recognises the lines that mail clients put above a quoted or forwarded message."""

import re
from collections.abc import Sequence

from stream_gate.cleaning.lines import Line, starts_paragraph
from stream_gate.cleaning.prefilters import build_phrase_set, ends_with_colon, starts_with_phrase
from stream_gate.jit.decorators import inline, to_signed
from stream_gate.text.byte_search import find_any_byte
from stream_gate.text.hashing import Hashes
from stream_gate.text.scan import Row, Scan

_SENDER_LABELS = (
    *("from", "von", "de", "da", "van", "från", "fra", "od", "lähettäjä", "kimden", "từ", "от"),
    *("від", "από", "מאת", "من", "发件人", "寄件者", "差出人", "보낸 사람", "보낸사람"),
)
_SUBJECT_LABELS = (
    "subject|betreff|objet|sujet|asunto|assunto|oggetto|onderwerp|ämne|emne|temat|předmět|aihe|konu"
    "|chủ đề|тема|θέμα|נושא|الموضوع|主题|主旨|件名|제목"
)
_SENT_LABELS = (
    "sent|gesendet|envoyé|enviad[oa](?: el| em)?|inviato|verzonden|skickat|sendt|wysłano|odesláno"
    "|lähetetty|gönderildi|đã gửi|отправлено|נשלח|发送时间|寄件日期|送信日時|보낸 ?날짜"
)
_OTHER_LABELS = (
    "to|cc|date|reply-to|an|datum|à|a|para|fecha|data|aan|till?|dato|do|komu|kime|đến|кому|дата"
    "|אל|إلى|收件[人者]|日期|时间|抄送|宛先|日付|받는 ?사람|날짜"
)
_HEADER_FIELD = re.compile(
    rf"[*> ]*+(?:(?P<subject>{_SUBJECT_LABELS})|(?P<sent>{_SENT_LABELS})"
    rf"|{'|'.join(_SENDER_LABELS)}|{_OTHER_LABELS})[* ]*+[:：]",
    re.IGNORECASE,
)
_ORIGINAL_MARKER = re.compile(
    r"[> ]*+[-_]{2,}+ ?(?:original[- ]?(?:message|nachricht)|ursprüngliche nachricht"
    r"|reply message|message d.origine|mensa[jg]em? original|messaggio originale"
    r"|oorspronkelijk bericht|ursprungligt meddelande|исходное сообщение|原始邮件|邮件原件"
    r"|原始郵件|元のメッセージ|원본 메시지) ?[-_]{2}",
    re.IGNORECASE,
)
_FORWARD_MARKER = re.compile(
    r"[->_ ]*+(?:(?:begin |anfang der |début du |inicio del |inizio "
    r"|treść )?(?:forwarded (?:message|text|by)|weitergeleitete|message (?:transféré|réexpédié)"
    r"|mensaje reenviado|mensagem encaminhada|messaggio inoltrato|doorgestuurd|vidarebefordrat"
    r"|videresendt|przekazan|wiadomość przekazana|пересылаемое|пересланное|转发的?(?:邮件|消息)"
    r"|轉寄|転送され|転送メッセージ|전달된)"
    rf"|(?:{_SUBJECT_LABELS}) ?[:：] ?\[?(?:fwd?|wg|tr|rv|enc|i|vb|pd|转发|轉寄|転送) ?[:：])",
    re.IGNORECASE,
)
_ATTRIBUTION_VERB = re.compile(
    r"\b(?:wrote|writes|said|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|geschreven|skrev"
    r"|napisał|napsal|kirjoitti|yazdı|đã viết|пишет|написал|έγραψε|כתב|كتب|quoting)"
    r"|写道|寫道|書きました|のメッセージ|작성|@[^ ]*+ ?>? ?[:：]$|> ?[:：]$",
    re.IGNORECASE,
)
_ATTRIBUTION_START = re.compile(
    r"(?:On|At|Am|Le|El|Em|Il|Op|Den|W dniu|Vào) .{0,24}\d|在 ?\d|\d{4}[-/年]"
)
# A colon, two dashes, "wrote" or a year. A pattern that starts with a class is searched faster.
_MESSAGE_START_HINT = re.compile(r"[:：w\d-](?:(?<=[:：])|(?<=-)-|(?<=w)rote|(?<=\d)\d{3})")
_FULL_NAME = re.compile(r"\b[A-Z][\w.]*+ [A-Z]|^ \S++ \w++:")
_TIME = re.compile(r"\d:\d\d")
_ADDRESS_OR_TIME = re.compile(r"\w@\w|\d:\d\d")
_MAX_ATTRIBUTION_CHARS = 250
_MAX_HEADER_LINES = 8
_MAX_LABEL_GAP = 8  # Bytes between the first word of a label and its colon.
_COLON_LEAD_BYTES = ord(":"), "：".encode()[0]
_AT_SIGN = ord("@")


def is_quoted(line: Line) -> bool:
    return line.text.startswith(">")


def is_header_field(line: Line) -> bool:
    return _HEADER_FIELD.match(line.text) is not None


def is_forward_marker(line: Line) -> bool:
    """Return whether `line` introduces a forwarded message, or is the subject of one."""
    return _FORWARD_MARKER.match(line.text) is not None


def count_attribution_lines(lines: Sequence[Line], index: int) -> int:
    """Return the line count of an attribution such as "On DATE, NAME wrote:" at `index`, or 0."""
    may_wrap = _ATTRIBUTION_START.match(lines[index].text)
    text = ""
    for line_count, line in enumerate(lines[index : index + (3 if may_wrap else 1)], 1):
        text += " " + line.text
        is_detached = line_count > 1 and starts_paragraph(lines, index + line_count - 1)
        if is_detached or len(text) > _MAX_ATTRIBUTION_CHARS:
            break
        if text.endswith((":", "：", "wrote")):
            precedes_quote = any(map(is_quoted, lines[index + line_count : index + line_count + 1]))
            if precedes_quote and _ADDRESS_OR_TIME.search(text):
                return line_count
            # An essay also cites people, but as a paragraph of its own, and without a date.
            is_attached = precedes_quote and (
                index == 0 or not starts_paragraph(lines, index + line_count)
            )
            has_evidence = (
                (precedes_quote and may_wrap)
                or (is_attached and _FULL_NAME.search(text))
                or ("@" in text and (may_wrap or "<" in text))
            )
            return line_count if has_evidence and _ATTRIBUTION_VERB.search(text) else 0
    return 0


def starts_message_header(lines: Sequence[Line], index: int) -> bool:
    """Return whether a message's header starts at `index`, as Outlook writes it above a quote."""
    if _ORIGINAL_MARKER.match(lines[index].text):
        return True
    if not is_header_field(lines[index]):
        return False
    fields = [
        match
        for line in lines[index : index + _MAX_HEADER_LINES]
        if (match := _HEADER_FIELD.match(line.text))
    ]
    # A memo or a letter has the same fields, but no time at which it was sent.
    nearby_lines = lines[max(index - 1, 0) : index + _MAX_HEADER_LINES]
    return (
        len(fields) >= 3
        and any(field["subject"] for field in fields)
        and (
            any(field["sent"] for field in fields)
            or any(_TIME.search(line.text[:100]) for line in nearby_lines)
        )
    )


def starts_message(lines: Sequence[Line], index: int) -> bool:
    """Return whether a quoted or forwarded message starts at `index`."""
    # Most lines fail this test, which is much faster than the patterns.
    return bool(_MESSAGE_START_HINT.search(lines[index].text)) and (
        count_attribution_lines(lines, index) > 0
        or starts_message_header(lines, index)
        or is_forward_marker(lines[index])
    )


def get_label_set() -> Hashes:
    """Return the `header_labels` of `has_quoted_message`: the labels that start a header."""
    return build_phrase_set((*_SENDER_LABELS, "to"), 1)


@inline
def has_quoted_message(scan: Scan, doc: Row, header_labels: Hashes) -> bool:
    """Return whether `doc` may have a quoted message. This is a prefilter for kernels."""
    follows_colon = follows_label = False
    for index in range(doc.first_line, doc.end_line):
        line = scan.lines[index]
        if line.first_word == line.end_word:
            continue
        if follows_colon and line.first_byte == ord(">"):
            return True
        follows_colon = ends_with_colon(scan, line)
        if (
            follows_colon
            and _has_byte(scan, line, line.end, (_AT_SIGN,))
            and line.end_word - line.first_word > 2
        ):
            return True
        if follows_label and _starts_with_label(scan, line):
            return True
        follows_label = starts_with_phrase(scan, line, header_labels, 1) and _starts_with_label(
            scan, line
        )
    return False


@inline
def _starts_with_label(scan: Scan, line: Row) -> bool:
    label_end = scan.words[line.first_word].end + _MAX_LABEL_GAP
    return _has_byte(scan, line, label_end, _COLON_LEAD_BYTES)


@inline
def _has_byte(scan: Scan, line: Row, limit: int, byte_values: tuple[int, ...]) -> bool:
    """Return whether `line` has one of `byte_values` before the offset `limit`."""
    end = min(to_signed(line.end), to_signed(limit))
    return find_any_byte(scan.text, to_signed(line.start), end, byte_values) < end
