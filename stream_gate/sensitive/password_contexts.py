"""Validators that find passwords from their context. passwords.toml lists them by name."""

import re

from stream_gate.sensitive.matches import Match, Span, Validator, get_value
from stream_gate.sensitive.password_tables import find_column_values
from stream_gate.sensitive.passwords import Evidence, is_password
from stream_gate.sensitive.rules import get_pattern
from stream_gate.sensitive.word_shapes import find_unusual_word

# A password may be this many bytes before or after its label.
_LOOKBACK_BYTES, _LOOKAHEAD_BYTES, _ACCOUNT_LOOKAHEAD_BYTES = 60, 200, 80
_IDENTIFIER_PREFIX = re.compile(rb"(?:\w[_.-]|--?|[A-Z])\Z")
_OPTION_PREFIX = re.compile(rb"(?:\s--?[a-z-]*|\slogin \S+\s+)\Z")
_LABEL_VALUE_GAP = re.compile(
    rb"""(?<!:)(?:[\w.-]*| ?(?i:id|name|number))["'*]*(?: *[:=][ "'*\[]+| )"""
)
_LINE_END = re.compile(rb"[ \t|]*(?:\r?\n|\Z)")


def find_labelled_passwords(label: Match) -> list[Span]:
    """Return the spans of the passwords in the column, assignment or sentence of `label`."""
    text, is_ambiguous = label.string, not label["label"]
    if spans := find_column_values(text, *label.span(), Evidence.ASSIGNED):
        return spans
    evidence = Evidence.ACCOUNT if is_ambiguous else Evidence.NEARBY
    end = label.end() + (_ACCOUNT_LOOKAHEAD_BYTES if is_ambiguous else _LOOKAHEAD_BYTES)
    if assignment := get_pattern("assignment").match(text, label.end()):
        if get_pattern("attribute_suffix").match(assignment["suffix"]):
            evidence = Evidence.ACCOUNT
        elif is_password(assignment["value"], _get_assignment_evidence(label, assignment)):
            return [assignment.span("value")]
        elif assignment["operator"] == b"=" or assignment["quote"]:
            evidence = Evidence.ACCOUNT  # The label has its value, which is not a password.
    line_start = max(label.start() - _LOOKBACK_BYTES, 0)
    line_start = text.rfind(b"\n", line_start, label.start()) + 1 or line_start
    return [
        *_find_nearby_values(text, line_start, label.start(), Evidence.ACCOUNT),
        *_find_nearby_values(text, label.end(), end, evidence),
    ]


def find_column_secrets(header: Match) -> list[Span]:
    """Return the spans of the values in the column of `header`, a word such as "token"."""
    return find_column_values(header.string, *header.span(), Evidence.NEARBY)


def find_account_passwords(label: Match) -> list[Span]:
    """Return the spans of the password-shaped words after `label`, a word such as "login"."""
    end = label.end() + _ACCOUNT_LOOKAHEAD_BYTES
    text = label.string
    return [
        span
        for span in _find_nearby_values(text, label.start(), end, Evidence.ACCOUNT)
        # The label's own value is a name or an id, as in `user_id: VALUE`.
        if span[0] > label.start() and not _LABEL_VALUE_GAP.fullmatch(text, label.end(), span[0])
    ]


def _get_assignment_evidence(label: Match, assignment: Match) -> Evidence:
    text, operator = label.string, assignment["operator"]
    left_context = text[max(label.start() - _LOOKBACK_BYTES, 0) : label.start()]
    if assignment["line_break"]:
        is_alone = _LINE_END.match(text, assignment.end())
        return Evidence.STATED if is_alone and label["label"] else Evidence.ACCOUNT
    if not label["label"] and not _IDENTIFIER_PREFIX.search(left_context[-2:]):
        return Evidence.STATED if operator else Evidence.NEARBY
    is_upper_case = label[0].isupper()  # An environment variable, or SQL.
    if not operator:
        is_argument = _OPTION_PREFIX.search(left_context) and _LINE_END.match(
            text, assignment.end()
        )
        # `PASSWORD 'value'` or `define('PASSWORD', 'value')`, but not a list of names.
        is_last = text[label.end()] == ord(" ") or text.startswith(b")", assignment.end())
        if is_argument or (is_upper_case and assignment["quote"] and is_last):
            return Evidence.LITERAL
        return Evidence.STATED
    if assignment["quote"] or operator == b">":
        return Evidence.LITERAL
    if operator == b"=":  # With spaces, the value could be a variable in a program.
        is_setting = is_upper_case or _OPTION_PREFIX.search(left_context)
        is_compact = assignment.start("value") == label.end() + 1
        return Evidence.LITERAL if is_setting and is_compact else Evidence.ASSIGNED
    is_paired = get_pattern("user_label").search(left_context)
    is_alone = _LINE_END.match(text, assignment.end())
    return Evidence.LITERAL if is_paired and is_alone else Evidence.ASSIGNED


def _find_nearby_values(text: bytes, start: int, end: int, evidence: Evidence) -> list[Span]:
    """Return the passwords that start in `text[start:end]`.

    `evidence` applies up to the end of the sentence.
    """
    spans, offset = [], start
    while (offset := find_unusual_word(text, offset, end, evidence > Evidence.ACCOUNT)) < end:
        word = get_pattern("unusual_word").match(text, offset)
        offset = word.end() if word else offset + 1
        if not word or word["name"]:
            continue
        value_start = word.start("value")
        if is_password(
            word["value"], _get_word_evidence(text, start, value_start, evidence)
        ) and not get_pattern("other_assignment_end").search(text, start, value_start):
            spans.append(word.span("value"))
    return spans


def _get_word_evidence(text: bytes, start: int, end: int, evidence: Evidence) -> Evidence:
    """Return the evidence for a value that follows `text[start:end]`, given that at `start`."""
    if evidence == Evidence.ACCOUNT:
        is_paired = get_pattern("pair_separator").search(text, start, end)
        return Evidence.NEARBY if is_paired else evidence
    if get_pattern("sentence_end").search(text, start, end):
        return Evidence.ACCOUNT
    return Evidence.STATED if get_pattern("statement_end").search(text, start, end) else evidence


def validate_literal_password(match: Match) -> bool:
    return is_password(get_value(match), Evidence.LITERAL)


def validate_assigned_password(match: Match) -> bool:
    return is_password(get_value(match), Evidence.ASSIGNED)


def validate_stated_password(match: Match) -> bool:
    return is_password(get_value(match), Evidence.STATED)


def validate_password_shape(match: Match) -> bool:
    return is_password(get_value(match), Evidence.ACCOUNT)


VALIDATORS: tuple[Validator, ...] = (
    find_labelled_passwords,
    find_column_secrets,
    find_account_passwords,
    validate_literal_password,
    validate_assigned_password,
    validate_stated_password,
    validate_password_shape,
)
