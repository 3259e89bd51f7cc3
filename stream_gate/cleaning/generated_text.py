"""Finds the artifacts that are prose: a model's reasoning or preamble, and template comments."""

import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from stream_gate.cleaning.prefilters import (
    contains_any,
    ends_with_colon,
    pack_substrings,
    select_rows_containing,
)
from stream_gate.cleaning.spans import Span, SpanFinder, iter_matches_at
from stream_gate.jit.decorators import kernel
from stream_gate.text.hashing import Hashes
from stream_gate.text.scan import Indices, Scan

_MARKUP_PREFIXES = pack_substrings("<!--", "<think", "</think>", "<reasoni", "<thought", "[THINK]")
# An unclosed fence or block extends to the end of the text, which keeps the search linear.
_MARKUP_BLOCK = re.compile(
    r"""(?:
        [ \t]*+(?P<fence>```|~~~)(?![^\n]*?(?P=fence)).*?(?:^[ \t]*+(?P=fence)|\Z)
      | [ ]{0,3}<(?P<tag>think|thinking|reasoning|thought)>(?P<reasoning>.*?)(?:</(?P=tag)>\s*+|\Z)
      | \[THINK\](?P<bracketed>.*?)(?:\[/THINK\]\s*+|\Z)
      | (?P<unopened></think>[ \t]*+\n\s*+)
      | [ ]{0,3}<!--(?P<comment>.*?)(?:-->[ \t]*+\n?|\Z)
    )""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_MARKUP_LINE_BREAK = re.compile(r"[\n\f](?=[ \t]*+[`~<\[])")
_REASONING_CUE = re.compile(
    r"\b(?:the user|transcri|let me|i need to|i should|der (?:be)?nutzer|l'utilisateur|el usuario"
    r"|пользовател)|用户|用戶|ユーザー|사용자",
    re.IGNORECASE,
)
_REASONING_OPENER = re.compile(
    r"\s*+(?:\w{1,8}[,，、] ?)?(?:the user (?:wants|sent|asks|asked|is asking|(?:has )?provided)\b"
    r"|(?:let me|i need to) (?:transcribe|extract|convert)\b|der (?:be)?nutzer|l'utilisateur"
    r"|el usuario|пользователь|用户|用戶|ユーザー|사용자)",
    re.IGNORECASE,
)
_FIRST_PERSON_PLAN = re.compile(
    r"\b(?:let me|i (?:will|need to|should)|i['’]ll|ich (?:muss|soll|werde)|je (?:dois|vais)|debo"
    r"|voy a|мне нужно)\b|我需要|让我|讓我",
    re.IGNORECASE,
)
_INSTRUCTION_CUE = re.compile(
    r"\b(?:please|thanks? (?:you )?for|describe|(?:concise|brief|short|detailed) description"
    r"|provide|paste|fill (?:in|out)|explain|tell us|feel free|if applicable|bitte|beschreiben?"
    r"|veuillez|décri(?:vez|re)|merci|por favor|descreva|describa|descrivi|vui lòng|опишите"
    r"|пожалуйста|укажите)\b|(?<![申邀])[请請](?!求)|描述(?:一下|[你您])|ください|주세요",
    re.IGNORECASE,
)
_TAG_LINE = re.compile(r"^[ \t]*+</?[A-Za-z?][\w:-]*+[ >]", re.MULTILINE)
_HEADING_END = re.compile(r"(?:^#{1,6} [^\n]*|\*\*:?)\Z", re.MULTILINE)
_MAX_COMMENT_CHARS = 2000
_MAX_BLOCKS = 50_000
_CONTEXT_CHARS = 200

_PREAMBLE_OPENERS = (
    *("sure", "certainly", "of course", "okay", "here is", "here's", "here’s", "here are"),
    *("below is", "hier ist", "voici", "aquí está", "aquí tienes", "aqui está", "ecco", "вот"),
    *("以下", "好的", "这是", "다음은"),
)
_PREAMBLE = re.compile(
    rf"(?:{'|'.join(_PREAMBLE_OPENERS)})[^\n]{{0,160}}[:：] ?\n\s*+",
    re.IGNORECASE,
)
_PARAGRAPH_BREAK = re.compile(r"[\n\f](?:(?<=\f)|\n++)")
# A preamble names both the conversion and its source, unlike a sentence of the document.
_CONVERSION_STEMS = (
    *("ranscri", "ranskri", "rascri", "xtracted", "xtrait", "xtraíd", "xtrahier", "arkdown", "OCR"),
    *("позн", "转录", "提取", "识别", "起こ", "추출"),
)
_PACKED_STEMS = pack_substrings(*_CONVERSION_STEMS)
_SOURCE_CUE = re.compile(
    r"\b(?:image|page|document|pdf|scan|bild|seite|dokument|p[aá]gina|immagine|изображ|страниц)"
    r"|\b(?:extracted|transcribed) (?:text|content):|图|页|文档|画像|ページ|이미지|페이지",
    re.IGNORECASE,
)
# A manual about conversion uses the same words to introduce its instructions.
_MANUAL_CUE = re.compile(r"\b(?:how|examples?|steps|ways?|code|script|command)\b", re.IGNORECASE)


def select_generated_text_rows(scan: Scan, rows: Indices) -> dict[SpanFinder, Indices]:
    """Return the candidates among `rows` for each finder of this module."""
    return {
        _iter_markup_spans: select_rows_containing(scan, rows, _MARKUP_PREFIXES),
        _iter_preamble_spans: _select_preamble_rows(scan, rows, _PACKED_STEMS),
    }


def _iter_matches_after(
    pattern: re.Pattern[str], separator: re.Pattern[str], text: str
) -> Iterator[re.Match[str]]:
    """Yield the matches of `pattern` at the start of `text`, or after a match of `separator`."""
    return iter_matches_at(pattern, text, chain([0], map(re.Match.end, separator.finditer(text))))


def _iter_markup_spans(text: str) -> Iterator[Span]:
    blocks = list(islice(_iter_matches_after(_MARKUP_BLOCK, _MARKUP_LINE_BREAK, text), _MAX_BLOCKS))
    for block in blocks:
        if _is_reasoning(block):
            yield *block.span(), ""
    # Some chat templates put the opening tag in the prompt, so the output lacks it.
    if blocks and blocks[0]["unopened"] and _is_unopened_reasoning(text[: blocks[0].start()]):
        yield 0, blocks[0].end(), ""
    # In HTML or XML source, a comment is part of the code.
    offset = 0
    for block in blocks:
        if text[offset : block.start()].strip():
            break
        offset = block.end()
    if not _TAG_LINE.match(text[offset:].lstrip()):
        yield from ((*comment.span(), "") for comment in _select_template_comments(blocks))


def _is_reasoning(block: re.Match[str]) -> bool:
    """Return whether `block` is leaked reasoning, rather than text about the tag or an example."""
    if (reasoning := block["reasoning"] or block["bracketed"]) is None:
        return False
    is_closed = block[0].rstrip().endswith((f"</{block['tag']}>", "[/THINK]"))
    has_cue = _REASONING_CUE.search(reasoning, 0, _CONTEXT_CHARS) is not None
    context = _get_preceding_text(block)
    if not context:
        # An unclosed block ends the text, so it must not have a page of content after it.
        return is_closed or ("\f" not in reasoning and (has_cue or reasoning.startswith("\n")))
    return is_closed and (context.endswith("\f") or (has_cue and not context.endswith((":", "："))))


def _is_unopened_reasoning(prefix: str) -> bool:
    """Return whether `prefix`, the text above a lone `</think>`, is a model's plan for a task."""
    return (
        _REASONING_OPENER.match(prefix) is not None
        and _FIRST_PERSON_PLAN.search(prefix) is not None
        and "\f" not in prefix
        and not prefix.rstrip().endswith((":", "："))
    )


def _select_template_comments(blocks: list[re.Match[str]]) -> set[re.Match[str]]:
    """Return the comments among `blocks` that instruct the author of a ticket."""
    comments = [
        block
        for block in blocks
        if 0 < len(block["comment"] or "") <= _MAX_COMMENT_CHARS and "-->" in block[0]
    ]
    instructions = {block for block in comments if _INSTRUCTION_CUE.search(block["comment"])}
    # Sentences directly below several headings are placeholders, in any language.
    placeholders = {
        block
        for block in comments
        if (len(block["comment"].split()) > 3 or not block["comment"].isascii())
        and _HEADING_END.search(_get_preceding_text(block))
    }
    return instructions | placeholders if len(instructions | placeholders) > 1 else instructions


def _get_preceding_text(block: re.Match[str]) -> str:
    return block.string[max(block.start() - _CONTEXT_CHARS, 0) : block.start()].rstrip(" \n")


def _iter_preamble_spans(text: str) -> Iterator[Span]:
    for match in _iter_matches_after(_PREAMBLE, _PARAGRAPH_BREAK, text):
        has_conversion = any(stem in match[0] for stem in _CONVERSION_STEMS)
        if has_conversion and _SOURCE_CUE.search(match[0]) and not _MANUAL_CUE.search(match[0]):
            yield *match.span(), ""


@kernel
def _select_preamble_rows(scan: Scan, rows: Indices, stems: Hashes) -> Indices:
    """Return those of `rows` with a line that contains one of `stems` and ends in a colon."""
    is_selected = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        doc = scan.documents[row]
        for line in scan.lines[doc.first_line : doc.end_line]:
            if ends_with_colon(scan, line) and contains_any(scan, line.start, line.end, stems):
                is_selected[index] = True
    return rows[is_selected]
