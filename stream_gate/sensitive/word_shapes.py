"""Fast checks of the words around a literal or a site, which avoid most calls of a regex.

The texts of the inlined functions end with an LF.
"""

import numpy as np

from stream_gate.jit.decorators import inline, kernel
from stream_gate.text.unicode import Bytes, get_byte, is_in_range

# An anchor or a cue may be this many words before its value, within this many bytes.
_ANCHOR_DISTANCE_WORDS, _CUE_DISTANCE_WORDS, _MAX_DISTANCE_BYTES = 2, 8, 80
_MIN_WORD_BYTES, _MAX_PASSWORD_BYTES, _MAX_PLAIN_WORD_BYTES = 8, 64, 256
_MIN_KEY_BYTES, _MIN_VALUE_BYTES = 16, 6
_MAX_CREDENTIALS_BYTES = 200
_IS_PASSWORD_BYTE = np.array(
    [bytes([byte]).isalnum() or byte in b"!@#$%&*?+^~._-" for byte in range(256)]
)
_IS_SYMBOL = np.array([byte in b"!@#$%&*?+^~" for byte in range(256)])
_IS_VALUE_BYTE = np.array(
    [byte in b"!#$%&" or (0x28 <= byte <= 0x7E and byte != 0x60) for byte in range(256)]
)


@inline
def is_near_unusual_word(text: Bytes, offset: int) -> bool:
    """Return whether the word at `offset`, or one of the next few, is unusual."""
    if _scan_word(text, offset)[0]:  # Avoids the search for the word's start in minified code.
        return True
    start, limit = offset, _skip_words(text, offset, _ANCHOR_DISTANCE_WORDS)
    while (
        start > max(offset - _MAX_PLAIN_WORD_BYTES, 0)
        and _is_printable(get_byte(text, start))
        and _is_printable(get_byte(text, start - 1))
    ):
        start -= 1
    while start < limit:
        is_unusual, end = _scan_word(text, start)
        if is_unusual:
            return True
        start = end + 1
    return False


@inline
def _scan_word(text: Bytes, start: int) -> tuple[bool, int]:
    """Return whether the printable ASCII at `start` is unusual and, if it is not, where it ends.

    Unlike words, credentials mix letters with digits, mix cases, are long, or follow a `=`.
    """
    offset, is_mixed = start, False
    run_size = previous = second_previous = 0
    while _is_printable(get_byte(text, offset)):
        byte, offset = get_byte(text, offset), offset + 1
        run_size = (run_size + 1) * (_is_letter(byte) | _is_digit(byte))
        is_mixed |= (
            _is_digit(byte) & (_is_letter(previous) | _is_letter(second_previous))
            | _is_letter(byte) & _is_digit(previous)
            | _is_upper(byte) & _is_lower(previous)
            | (run_size == _MIN_KEY_BYTES)
        )
        min_size = _MIN_WORD_BYTES if is_mixed else _MAX_PLAIN_WORD_BYTES
        if offset - start >= min_size or byte == ord("=") or byte == ord("@"):
            return True, offset
        previous, second_previous = byte, previous
    return False, offset


@inline
def is_before_password_shape(text: Bytes, offset: int) -> bool:
    """Return whether a password-shaped run starts in the few words after `offset`.

    Such a run has lower-case letters, and either a digit or many upper-case letters.
    """
    limit = _skip_words(text, offset, _CUE_DISTANCE_WORDS)
    for start in range(offset + 1, limit):
        if (
            _IS_PASSWORD_BYTE[get_byte(text, start)]
            and not _IS_PASSWORD_BYTE[get_byte(text, start - 1)]
            and _is_password_shape(text, start)
            and not _is_other_value(text, start)
        ):
            return True
    return False


@inline
def _is_password_shape(text: Bytes, start: int) -> bool:
    size = lower_count = upper_count = digit_count = 0
    while size <= _MAX_PASSWORD_BYTES and _IS_PASSWORD_BYTE[get_byte(text, start + size)]:
        byte, size = get_byte(text, start + size), size + 1
        lower_count += _is_lower(byte)
        upper_count += _is_upper(byte)
        digit_count += _is_digit(byte)
    return (
        _MIN_WORD_BYTES <= size <= _MAX_PASSWORD_BYTES
        and lower_count > 0
        and (digit_count > 0 or 4 * upper_count > size)
        and get_byte(text, start + size) != ord("/")  # A part of a path.
    )


@kernel
def find_unusual_word(text: bytes, start: int, end: int, accepts_phrase: bool) -> int:
    """Return the first offset from `start` where `unusual_word` may match a password, or `end`.

    `accepts_phrase` includes the words that need stronger evidence, such as `red-oak-sky`.
    """
    for offset in range(start, min(end, len(text))):
        is_start = offset == 0 or text[offset - 1] == ord(">") or not _is_in_value(text, offset - 1)
        if is_start and _may_be_password(text, offset, accepts_phrase):
            return offset
    return end


@inline
def _may_be_password(text: bytes, start: int, accepts_phrase: bool) -> bool:
    """Return whether the word at `start` has a digit, an inner capital, a symbol or separators.

    Another name's value counts only if it may be a pair such as `user:password`.
    """
    end, limit = start, min(start + _MAX_PASSWORD_BYTES, len(text))
    is_unusual, separator_count, pair_offset = False, 0, 0
    while end < limit and _is_in_value(text, end):
        byte = text[end]
        if byte == ord("<") and not is_unusual:
            break
        separator_count += byte == ord("-") or byte == ord(".")
        is_unusual |= _is_digit(byte) or (
            accepts_phrase and (_IS_SYMBOL[byte] or separator_count > 1)
        )
        is_unusual |= end > start and _is_upper(byte) and not _is_upper(text[end - 1])
        if not pair_offset and byte in (ord(":"), ord("/")):
            pair_offset = end
        end += 1
    is_pair = start < pair_offset < end - 1 and text[pair_offset + 1] != ord("/")
    return (
        is_unusual
        and end - start >= _MIN_VALUE_BYTES
        and (is_pair or not _is_other_value(text, start))
    )


@inline
def _is_in_value(text: bytes, offset: int) -> bool:
    """Return whether the byte at `offset` is a part of a `value_character`."""
    lead_byte = text[offset - 1] if text[offset] & 0xC0 == 0x80 else text[offset]
    return bool(_IS_VALUE_BYTE[text[offset]]) or is_in_range(lead_byte, 0xC3, 0xD4)


@inline
def _is_other_value(text: Bytes | bytes, start: int) -> bool:
    """Return whether `start` follows `name="` or `name":"`, as most words in markup do.

    This is the common case of `other_assignment_end`, which exempts `value` and `default`.
    """
    if start < 6 or text[start - 1] != ord('"'):
        return False
    is_member = text[start - 2] == ord(":") and text[start - 3] == ord('"')
    name_end = start - 2 - is_member
    is_attribute = text[start - 2] == ord("=") and _is_letter(text[name_end - 1])
    may_be_exempt = text[name_end - 2] | 0x20 in (ord("u"), ord("l"))
    return (is_member or is_attribute) and not may_be_exempt


@inline
def _skip_words(text: Bytes, offset: int, word_count: int) -> int:
    """Return the end of the `word_count` words after the one at `offset`, at most 80 bytes on."""
    limit = min(offset + _MAX_DISTANCE_BYTES + 1, len(text))
    for index in range(offset + 1, limit):
        word_count -= (get_byte(text, index - 1) <= ord(" ")) & (get_byte(text, index) > ord(" "))
        if word_count < 0:
            return index
    return limit


@inline
def is_credentials_end(text: Bytes, offset: int) -> bool:
    """Return whether the @ at `offset` may end `://user:password` or `:thin:user/password`."""
    colon_count = 0
    for index in range(offset - 1, max(offset - _MAX_CREDENTIALS_BYTES, -1), -1):
        byte = get_byte(text, index)
        if byte <= ord(" ") or byte == ord('"'):
            break
        colon_count += byte == ord(":")
        if (
            byte == ord(":")
            and colon_count > 1
            and text[index + 1] in (ord("/"), ord("\\"), ord("t"))
        ):
            return True
    return False


@inline
def is_long_number_start(text: Bytes, offset: int) -> bool:
    """Return whether the digit groups at `offset` have the format of a card number or SSN."""
    if offset and _is_digit(text[offset - 1]):
        return False
    first_length = _count_digits(text, offset)
    if first_length > 4:
        return first_length == 9 or 13 <= first_length <= 19
    separator = text[offset + first_length]
    offset = _skip_character(text, offset + first_length)
    second_length = _count_digits(text, offset)
    if not (second_length == 2 if first_length == 3 else second_length == 4 or second_length == 6):
        return False
    if text[offset + second_length] != separator:
        return False
    return 4 <= _count_digits(text, _skip_character(text, offset + second_length)) <= 5


@inline
def _skip_character(text: Bytes, offset: int) -> int:
    """Return the offset after the UTF-8 character at `offset`, such as a no-break space."""
    return offset + (1 if text[offset] < 0x80 else 2 if text[offset] < 0xE0 else 3)


@inline
def _count_digits(text: Bytes, offset: int) -> int:
    count = 0
    while _is_digit(text[offset + count]):
        count += 1
    return count


@inline
def _is_printable(byte: int) -> bool:
    return is_in_range(byte, ord("!"), ord("~"))


@inline
def _is_digit(byte: int) -> bool:
    return is_in_range(byte, ord("0"), ord("9"))


@inline
def _is_upper(byte: int) -> bool:
    return is_in_range(byte, ord("A"), ord("Z"))


@inline
def _is_lower(byte: int) -> bool:
    return is_in_range(byte, ord("a"), ord("z"))


@inline
def _is_letter(byte: int) -> bool:
    return _is_lower(byte | 0x20)
