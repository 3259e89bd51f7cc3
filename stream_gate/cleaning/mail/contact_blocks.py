"""Recognises the block with a sender's name, title and contact details."""

import re
from collections.abc import Sequence

from stream_gate.cleaning.lines import Line, starts_paragraph

MAX_BLOCK_LINES = 14
MAX_LINE_CHARS = 130

CLOSINGS = (
    *("regards", "best regards", "kind regards", "warm regards", "with kind regards", "best"),
    *("br", "best wishes", "all the best", "thanks", "many thanks", "thank you", "thanks again"),
    *("cheers", "thanks and regards", "thanks & regards", "sincerely", "yours sincerely"),
    *("yours faithfully", "take care", "respectfully", "mit freundlichen grüßen"),
    *("mit freundlichen grüssen", "gruß", "freundliche grüße", "viele grüße", "beste grüße"),
    *("liebe grüße", "schöne grüße", "mfg", "cordialement", "bien cordialement", "bien à vous"),
    *("saludos", "un saludo", "atentamente", "saludos cordiales", "atenciosamente"),
    *("cumprimentos", "cordiali saluti", "distinti saluti", "met vriendelijke groet"),
    *("met vriendelijke groeten", "med vänliga hälsningar", "pozdrawiam", "med venlig hilsen"),
    *("med vennlig hilsen", "z poważaniem", "s pozdravem", "saygılarımla", "с уважением"),
    *("з повагою", "trân trọng", "בברכה", "مع التحية", "सादर", "此致", "敬礼", "祝好", "谢谢"),
    *("謝謝", "顺祝商祺", "よろしくお願いします", "よろしくお願いいたします", "감사합니다"),
)
_CLOSING = re.compile(rf"(?:{'|'.join(CLOSINGS)})[ ,.!，。！]*+(?:/.{{0,40}})?", re.IGNORECASE)
_PHONE = r"\d{3}[ )./-]{1,3}\d{3,4}|\+\d\d? ?[\d(]|\b(?:x|ext\.? ?)-?\d"
_CONTACT_DETAIL = re.compile(
    rf"\w@\w|www\.|https?://|\d{{7}}|\d\d \d\d \d\d|{_PHONE}", re.IGNORECASE
)
# A phone number, alone or with its label, or a job title. Other labels precede other numbers.
_PHONE_OR_TITLE = re.compile(
    r"(?:^|[|,] |\b(?:tel|(?:tele)?phone|mobile?|cell|fax|office|direct|[tmpf])\b|电话|手机)"
    rf"[ .:：#(]{{0,4}}(?:\d{{1,3}}[ -])?(?:{_PHONE})|\b(?:manager|president|director)\b",
    re.IGNORECASE,
)
_NAME = re.compile(
    r"[-–—~ *]*+(?:i\. ?[AV]\. )?((?:[^\W\d][\w'’.-]{0,24}+ ?){1,4}+)\**(?:$|[,|(<].*)"
)
_PLAIN_WORD = re.compile(r"(?<!\S)[^\W\d]{2,}+(?![\w@:：/]|\.\w)")
_URL = re.compile(r"https?://\S++")
_DATA_LINE = re.compile(r"^(?:[*•]|\d+[.)]) |[$€£¥%{}=]|[?!:。？！：]$")
# A line that introduces someone's details, which are then content.
_INTRODUCTION = re.compile(
    r"contact|address|details|reach|below|follow|kontakt|adresse|联系|地址|[:：]$", re.IGNORECASE
)
_MAX_IDEOGRAPHIC_NAME_CHARS = 5


def is_closing(line: Line) -> bool:
    return _CLOSING.fullmatch(line.text) is not None


def has_contact_detail(line: Line) -> bool:
    return _CONTACT_DETAIL.search(line.text) is not None


def starts_with_name(line: Line) -> bool:
    match = _NAME.fullmatch(line.text)
    if not match or match[1].endswith(".") or match[1][0].islower():
        return False
    # Lower-case words are particles such as "van". A long run of ideographs is a sentence.
    return all(
        len(word) <= (3 if word[0].islower() else _MAX_IDEOGRAPHIC_NAME_CHARS)
        for word in match[1].split()
        if word[0].islower() or word[0] >= "\u3040"
    )


def find_contact_block(lines: Sequence[Line]) -> int:
    """Return the start of the contact block that ends `lines`, or `len(lines)` if there is none."""
    start = len(lines)
    for index in reversed(range(max(len(lines) - MAX_BLOCK_LINES, 1), len(lines))):
        line = lines[index]
        if is_closing(line) or not is_contact_line(line):
            break
        if starts_with_name(line) and lines[index - 1].text.endswith((":", "：")):
            return len(lines)  # The author introduces a list, so its later entries are content too.
        if index + 1 < len(lines) and starts_with_name(line) and _is_sender_name(lines, index):
            # A first name alone belongs to the closing, which stays.
            start = index + (" " not in line.text)
    return start


def _is_sender_name(lines: Sequence[Line], index: int) -> bool:
    previous, block = lines[index - 1], lines[index:]
    if is_closing(previous):
        return len(block) <= 4 or any(map(has_contact_detail, block))
    return (
        starts_paragraph(lines, index)
        and not _INTRODUCTION.search(previous.text[-60:])
        and any(_PHONE_OR_TITLE.search(line.text) for line in block)
    )


def is_contact_line(line: Line) -> bool:
    """Return whether `line` is a short label, rather than a sentence, a list item or data."""
    if len(line.text) > MAX_LINE_CHARS or _DATA_LINE.search(_URL.sub("URL", line.text)):
        return False
    plain_word_count = sum(not word[0].isupper() for word in _PLAIN_WORD.findall(line.text))
    return plain_word_count <= (1 if line.text.endswith(".") else 3)
