"""Validators that decide whether a match is a real credential. rules.toml lists them by name."""

import re
from urllib.parse import unquote_to_bytes

from stream_gate.sensitive.matches import Match, Validator, get_context, get_value
from stream_gate.sensitive.passwords import CODE_PATTERN, VARIABLE_PATTERN, Evidence, is_password
from stream_gate.sensitive.randomness import (
    decode_base64,
    decode_base64_text,
    is_placeholder,
    score_randomness,
)

# Minimum randomness scores. A match with weaker context needs a higher score.
_MIN_TOKEN_RANDOMNESS, _MIN_PREFIXED_RANDOMNESS = 0.2, 0.3
_MIN_NAMED_RANDOMNESS, _MIN_SHORT_RANDOMNESS = 0.36, 0.6
_MAX_JWK_BYTES = 4000

# An Ethereum address, a key that is meant to be published, a URL or a path.
_NON_SECRET_PATTERN = re.compile(
    rb"\W{0,2}0x[0-9a-fA-F]{1,40}\W*$|pk_|pub[\da-f]{32}|pub-|phc_|sb_publishable_|(?:https?|arn):"
    rb"|[~.]{0,2}/[a-z]+/"
)
_IDENTIFIER_PATTERN = re.compile(rb"(?i)[\da-f-]+|[\w-]*[/:].*")
_PREFIXED_HEX = re.compile(rb"[a-z_-]{2,20}[_-]([\da-f-]{24,})")
_PUBLIC_NAME_SUFFIX = re.compile(
    rb"(?i)verif|url|site|page|handle|user|name|sha|commit|version|release|trace|hash|image|pixel"
)
_PLACEHOLDER_ACCOUNT = re.compile(rb"\s(?:user\d?|username|example|foo|bar):\Z")
_ELLIPSIS_LINE = re.compile(rb"\n *(?:\.\.\.|\xe2\x80\xa6) *\r?\n")
_DUMMY_HOST_PATTERN = re.compile(
    rb"(?i)[^.]*$|127\.|0\.0\.|.*(?:example|\.test$|\.invalid$|your|^my|host)"
)


def _is_random(value: bytes, min_randomness: float) -> bool:
    return score_randomness(value) >= min_randomness and not is_placeholder(value)


def validate_token(match: Match) -> bool:
    return _is_random(match.groupdict().get("body") or get_value(match), _MIN_TOKEN_RANDOMNESS)


def validate_prefixed_token(match: Match) -> bool:
    """Validate a token from providers.toml, whose prefix may also start a slug or an identifier."""
    return _is_random(match["body"], _MIN_PREFIXED_RANDOMNESS)


def validate_mixed_case_token(match: Match) -> bool:
    value = get_value(match)
    return value not in (value.lower(), value.upper()) and _is_random(value, _MIN_NAMED_RANDOMNESS)


def validate_password_hash(match: Match) -> bool:
    """Reject a manual's example: the hash of a placeholder account, in an elided listing."""
    left_context, right_context = get_context(match)
    is_example = _PLACEHOLDER_ACCOUNT.search(left_context) and _ELLIPSIS_LINE.search(
        left_context + right_context
    )
    return not is_example and validate_token(match)


def validate_jwt(match: Match) -> bool:
    header = match["header"].replace(b"\\", b"")
    return bool(match["body"]) and b'"alg"' in decode_base64(header) and validate_token(match)


def validate_jwk_member(match: Match) -> bool:
    start, end = max(match.start() - _MAX_JWK_BYTES, 0), match.end() + _MAX_JWK_BYTES
    return match.string.find(b"kty", start, end) >= 0 and validate_token(match)


def validate_connection_password(match: Match) -> bool:
    """Accept a password of any shape, unless it is a plain word and the host is a placeholder."""
    value = get_value(match)
    evidence = Evidence.ASSIGNED if _DUMMY_HOST_PATTERN.match(match["host"]) else Evidence.LITERAL
    return value != match["user"] and is_password(unquote_to_bytes(value), evidence)


def validate_named_secret(match: Match) -> bool:
    groups = match.groupdict()
    value = groups.get("body") or get_value(match).rstrip(b"\\")
    if get_context(match)[1].startswith((b"...", "…".encode())):  # A truncated example.
        return False
    # A name such as `chunk_key` more often holds an id than a secret.
    if groups.get("ambiguous_name") and _IDENTIFIER_PATTERN.fullmatch(value):
        return False
    if _NON_SECRET_PATTERN.match(value):
        return False
    return _is_generated_secret(value) or (
        not decode_base64_text(value) and is_password(value, Evidence.NEARBY)
    )


def validate_provider_secret(match: Match) -> bool:
    value = get_value(match)
    return (
        not _PUBLIC_NAME_SUFFIX.search(match["suffix"])
        and not _NON_SECRET_PATTERN.match(value)
        and _is_generated_secret(value)
    )


def _is_generated_secret(value: bytes) -> bool:
    if len(value) < 12 or VARIABLE_PATTERN.match(value) or CODE_PATTERN.match(value):
        return False
    if value.isdigit():
        return len(value) >= 16 and not is_placeholder(value)
    # If the value is base64 of printable text, as in a Basic auth header, judge the decoded text.
    if (plaintext := decode_base64_text(value)) and len(plaintext) < 60:
        evidence = Evidence.LITERAL if b":" in plaintext else Evidence.STATED
        return is_password(plaintext.split(b":", 1)[-1], evidence)
    if hex_token := _PREFIXED_HEX.fullmatch(value):
        value = hex_token[1]
    return _is_random(value, _MIN_NAMED_RANDOMNESS if len(value) >= 16 else _MIN_SHORT_RANDOMNESS)


VALIDATORS: tuple[Validator, ...] = (
    validate_token,
    validate_prefixed_token,
    validate_mixed_case_token,
    validate_password_hash,
    validate_jwt,
    validate_jwk_member,
    validate_connection_password,
    validate_named_secret,
    validate_provider_secret,
)
