"""Simulates text corruption by OCR, PDF extraction and wrong character encodings."""

import base64
import random
import re
import string
import textwrap
import unicodedata
from collections.abc import Callable
from itertools import zip_longest

TextCorruption = Callable[[str, random.Random], str]

# OCR confusions for one or two characters, in the format "source>replacement,replacement".
_OCR_CONFUSION_TABLE = r"""
a>n,u,o,s,e,«,4,ii b>h,l),6,li,I) c>e,o,(,<,r d>cl,il,J,<l,ri,a e>c,o,«,r,a,s,e',<- f>t,l,i,(,/,£
g>q,y,£,K,p,jr,<r h>b,li,n,k,ii,Ii,)i,l» i>l,1,!,t,j,;,r,í,: j>i,),],J k>lc,h,K,t,l<
l>1,I,i,!,t,|,],J m>rn,in,ni,ra,iii,tn,n),nn n>u,ii,ri,r,o,a,h,u,11,ti o>0,c,e,a,u,n,<>,(),i>
p>jj,|),o,i>,n,y q>g,(|,cj r>i,t,v,f,i-,',c,x s>f,a,8,5,e,«,*,i,B t>l,i,f,1,r,(,!,c,+
u>n,ii,a,v,o,ti,ll,ij v>y,r,\,u,» w>vv,\v,u,m,v,«,tv x>z,s,* y>v,j,7,),\,g z>2,x,s A>4,/\,.\,X
B>8,R,13,E C>G,(,O D>O,I),1),U E>F,K,B,£ F>P,K,I' G>C,(i,O H>II,11,ll,U,M I>1,l,T,[,| L>I.,1.,I
M>JI,N,il,.M N>X,\,K O>0,Q,() P>F,1',l* R>K,It,B,E S>8,5,$,B T>I,'I',7,1 W>VV,\V,AV rn>m in>m,iu
li>h cl>d th>tb,tli,lh,ih,di fi>h,ti,6 ll>U,H,11 0>O,o 1>l,I,i 5>S 8>B,S .>,-,*,• и>н,п,ц,ii
н>и,п,ы,я п>и,н,л,ii е>с,о,в,e о>с,е,0,o,а а>я,з,о,a л>д,п,я,ji т>г,ч,х,m в>з,н,ь,B ы>ьт,ьі,м
р>p,о,ѵ с>е,о,c
"""
_OCR_SUBSTITUTIONS = {
    source: target.split(",")
    for source, target in (entry.split(">", 1) for entry in _OCR_CONFUSION_TABLE.split())
}
_NOISE_PUNCTUATION = "'.,-~^*•■;:`\"|_!/\\«»°"
_NOISE_CHARS = "eeeaaiioonnrrssttllcuwmEASTIOW" * 2 + _NOISE_PUNCTUATION + "—=<>()[]{}14"

# Maps (position tag, Arabic letter) to its presentation form.
_PRESENTATION_FORMS = {
    (tag, chr(int(letter_code, 16))): glyph
    for glyph in map(chr, range(0xFE80, 0xFEF5))
    for tag, letter_code in [unicodedata.decomposition(glyph).split()]
}

# `_ENCODING_MISMATCHES` has (source encoding, decoding) pairs.
_WESTERN_ENCODINGS = ("cp1252", "cp1252", "latin-1", "mac_roman", "cp437", "cp850", "cp1250")
_ENCODING_MISMATCHES = [
    *(
        ("utf-8", target)
        for target in (*_WESTERN_ENCODINGS, "cp1251", "koi8-r", "cp866", "cp1253", "cp1256")
    ),
    *(
        ("utf-8", target)
        for target in ("gbk", "gbk", "shift_jis", "big5", "cp949", "cp874", "euc_jp")
    ),
    *(
        (source_encoding, "cp1252")
        for source_encoding in ("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874")
    ),
    *(
        (source_encoding, "latin-1")
        for source_encoding in ("gbk", "shift_jis", "big5", "cp949", "euc_jp")
    ),
    *(("shift_jis", target) for target in ("gbk", "cp1251", "cp437")),
    *(("gbk", target) for target in ("shift_jis", "big5", "cp949", "utf-8")),
    ("cp1251", "cp866"),
    # These turn Cyrillic into other Cyrillic, which needs more examples to tell from a language.
    *[("cp1251", "koi8-r"), ("koi8-r", "cp1251")] * 4,
    ("big5", "gbk"),
    ("euc_jp", "shift_jis"),
]


def add_ocr_errors(text: str, rng: random.Random, error_rate: float | None = None) -> str:
    """Simulate OCR errors in `text`.

    They occur in bursts, and tend to reuse the same substitutions.
    """
    error_rate = error_rate or rng.choice([0.04, 0.055, 0.07, 0.1, 0.14, 0.22])
    noise_rate, split_rate, join_rate = (
        rng.random() ** 2 * error_rate * scale for scale in (0.5, 0.4, 1.5)
    )
    substitutions: dict[str, str] = {}
    output_chars, offset, burst_factor = [], 0, 1.0
    while offset < len(text):
        chars = (
            text[offset : offset + 2]
            if text[offset : offset + 2] in _OCR_SUBSTITUTIONS
            else text[offset]
        )
        offset += len(chars)
        random_value = rng.random()
        if chars.isspace():
            burst_factor = rng.choice([0.3, 1, 1, 2]) if random_value > 0.7 else burst_factor
            chars = "" if random_value < join_rate else chars
        elif random_value < error_rate * burst_factor * (1 if chars.isascii() else 1.5):
            if chars not in substitutions or rng.random() < 0.5:
                substitutions[chars] = _sample_substitution(chars, text, rng)
            chars = substitutions[chars]
        elif random_value > 1 - noise_rate - split_rate:
            chars += " " if random_value > 1 - split_rate else rng.choice(_NOISE_PUNCTUATION)
        output_chars.append(chars)
    return "".join(output_chars)


def add_neural_ocr_errors(text: str, rng: random.Random, *, is_english: bool) -> str:
    """Simulate neural OCR, which outputs only letters, so that its errors resemble words.

    The error rate is higher unless `is_english`. The vocabulary has less coverage of other
    languages, so fewer of their errors are detectable.
    """
    error_rate = rng.choice([0.07, 0.09, 0.12, 0.16, 0.3] if is_english else [0.25, 0.35, 0.45])

    def corrupt_letter(letter_match: re.Match[str]) -> str:
        base_letter = unicodedata.normalize("NFD", letter_match[0])[0]
        if rng.random() > error_rate:
            return base_letter
        similar_letters = [
            replacement
            for replacement in _OCR_SUBSTITUTIONS.get(base_letter, ())
            if replacement.isalpha() and replacement.islower()
        ]
        random_letter = rng.choice("eeaaiiottnsrcl")
        return rng.choice(
            [*similar_letters, "", "", random_letter, random_letter, base_letter + random_letter]
        )

    return re.sub(r"[A-Za-zÀ-ž]", corrupt_letter, text)


def _sample_substitution(chars: str, text: str, rng: random.Random) -> str:
    base_chars = unicodedata.normalize("NFD", chars)[0] if len(chars) == 1 else chars
    if base_chars in _OCR_SUBSTITUTIONS and rng.random() < 0.85:
        return rng.choice(_OCR_SUBSTITUTIONS[base_chars])
    return rng.choice(["", chars.upper(), rng.choice(text), rng.choice(_NOISE_CHARS)])


def replace_with_ocr_noise(text: str, rng: random.Random) -> str:
    """Simulate OCR output for an image, handwriting or an upside-down page."""
    max_length = rng.randint(3, 8)
    return re.sub(
        r"\S+", lambda _: "".join(rng.choices(_NOISE_CHARS, k=rng.randint(1, max_length))), text
    )


def shift_code_points(text: str, rng: random.Random) -> str:
    """Simulate decoding a font's glyph ids as code points."""
    shift = rng.choice([-29, -29, -31, -1, 1, 3, 13, 0xF000, rng.randint(-30, 400) or 2])
    alphabet = string.ascii_letters + rng.choice(["", string.digits + string.punctuation])
    return text.translate({ord(letter): ord(letter) + shift for letter in alphabet})


def remap_glyphs(text: str, rng: random.Random) -> str:
    """Simulate a subset font without a Unicode map, with glyph ids in first-use or random order."""
    glyphs = [
        char for char in dict.fromkeys(text) if char != "\n" and (char != " " or rng.random() < 0.4)
    ]
    first_code = rng.choice([0x21, 0x21, 0x01, 0x41, 0xA1, 0x100, 0x3400, 0xE000])
    codes = list(range(first_code, first_code + len(glyphs)))
    if rng.random() < 0.3:
        rng.shuffle(codes)
    return text.translate(dict(zip(map(ord, glyphs), codes, strict=True)))


def replace_with_glyph_names(text: str, rng: random.Random) -> str:
    template = rng.choice(["(cid:{})", "(cid:{}) ", "/G{:02X}", "/uni{:04X}", "/g{} ", "GLYPH<{}>"])
    return re.sub(
        rng.choice([r"\S", r"[^\x00-\x1f]"]),
        lambda char_match: template.format(ord(char_match[0]) - 29),
        text[:400],
    )


def repeat_characters(text: str, rng: random.Random) -> str:
    """Simulate bold text that a PDF renders by drawing each character several times."""
    return re.sub(rng.choice([r"\S", r"."]), r"\g<0>" * rng.choice([2, 2, 2, 3, 4]), text)


def insert_letter_spacing(text: str, rng: random.Random) -> str:
    separator, rate = rng.choice("    \n"), rng.choice([1, 1, 0.7, 0.4])
    return "".join(letter + separator * (rng.random() < rate) for letter in text[:600])


def remove_spaces(text: str, rng: random.Random) -> str:
    rate, space_pattern = rng.choice([1, 1, 0.9, 0.75]), rng.choice([" ", r"(?<=\w) "])
    return re.sub(space_pattern, lambda _: " " * (rng.random() > rate), textwrap.fill(text, 90))


def split_words(text: str, rng: random.Random) -> str:
    separator, rate = rng.choice("\n\n "), rng.uniform(0.1, 0.3)
    return "".join(letter + separator * (rng.random() < rate) for letter in text)


def interleave_or_reverse(text: str, rng: random.Random) -> str:
    """Simulate two overlapping text layers, or reversed reading order."""
    if rng.random() < 0.4 and text.isascii():
        return text[::-1]
    halves = text[: len(text) // 2], text[len(text) // 2 :]
    return "".join(
        first_char + second_char for first_char, second_char in zip_longest(*halves, fillvalue="")
    )


def convert_to_visual_order(text: str, rng: random.Random) -> str:
    """Simulate a PDF parser that reverses each line or each word of right-to-left `text`."""
    return re.sub(rng.choice([r".+", r"\S+"]), lambda match: match[0][::-1], text)


def convert_to_presentation_forms(text: str) -> str:
    """Replace the Arabic letters of `text` with positional glyphs, as some PDF parsers emit."""

    def replace_letter(match: re.Match[str]) -> str:
        before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        joins_before = ("<initial>", before) in _PRESENTATION_FORMS
        joins_after = ("<final>", after) in _PRESENTATION_FORMS and (
            ("<initial>", match[0]) in _PRESENTATION_FORMS
        )
        form = ("<isolated>", "<initial>", "<final>", "<medial>")[2 * joins_before + joins_after]
        return _PRESENTATION_FORMS.get((form, match[0]), match[0])

    return re.sub("[\u0621-\u064a]", replace_letter, text)


def apply_wrong_encoding(text: str, rng: random.Random) -> str:
    """Return `text` as mojibake, or unchanged if none of six sampled encodings can encode it."""
    errors = rng.choice(["ignore", "replace"])
    for source_encoding, wrong_encoding in rng.sample(_ENCODING_MISMATCHES, 6):
        encoded_bytes = text.encode(source_encoding, "ignore")
        is_encodable = len(encoded_bytes.decode(source_encoding)) > 0.97 * len(text)
        # For mostly ASCII text, only misdecoded UTF-8 is common enough to include.
        if is_encodable and (
            source_encoding == "utf-8"
            or len(encoded_bytes.decode("ascii", "ignore")) < 0.7 * len(encoded_bytes)
        ):
            return encoded_bytes.decode(wrong_encoding, errors)
    return text


def append_encoded_data(text: str, rng: random.Random) -> str:
    """Append base64 or hex data.

    The result is not garbled text: the `encoded_data` gate detects it.
    """
    data = rng.randbytes(rng.randint(200, 1200))
    encoded_texts = [
        base64.encodebytes(data).decode(),
        data.hex(" "),
        data.hex("\n", 32),
        data.hex(" ", 2),
    ]
    return f"{text}\n{rng.choice(encoded_texts)}"


# `WORD_CORRUPTIONS` require a script with spaces between words.
WORD_CORRUPTIONS: tuple[TextCorruption, ...] = (
    *[add_ocr_errors] * 6,
    insert_letter_spacing,
    remove_spaces,
    split_words,
    split_words,
    interleave_or_reverse,
)
CHARACTER_CORRUPTIONS: tuple[TextCorruption, ...] = (
    shift_code_points,
    shift_code_points,
    remap_glyphs,
    replace_with_glyph_names,
    repeat_characters,
    replace_with_ocr_noise,
)
