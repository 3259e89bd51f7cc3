"""The fuzz targets `scan` (every signal, remover, redaction and MinHash sketches on a text) and
`markup` (an HTML page).
"""

import unicodedata
from functools import cache

import numpy as np

from stream_gate import Gate, QualityPolicy
from stream_gate.cleaning.edits import apply_edits
from stream_gate.dedup.index import DuplicateIndex
from stream_gate.inference.html.sniffer import is_html_document
from stream_gate.sensitive.redaction import IncompleteRedactionError
from stream_gate.sensitive.rules import ALL_KINDS
from stream_gate.text.scan import scan_texts
from tests.fuzz.mutation import TEXT_TOKENS, mutate_sequence
from tests.support.cleaning import REMOVERS
from tests.support.pages import APP_SHELL, ARTICLE, CONSENT_DIALOG, render_html_page
from tests.support.sensitive import DEFAULT_FORMATS, OPTIONAL_FORMATS, inject_sample
from tests.support.signal_measurement import generate_edge_case_texts
from tests.support.texts import NON_ENGLISH_TEXTS, PAGE

SENSITIVE_FORMATS = [*DEFAULT_FORMATS.values(), *OPTIONAL_FORMATS.values()]
_TAGS = """p a b li ol td tr table pre br h1 svg script title form body meta x-y sup sub s
    math mfrac template xmp ruby rt dialog ac:plain-text-body"""
HTML_TOKENS = [
    *(f"<{slash}{name}{end}" for name in _TAGS.split() for slash in ("", "/") for end in ">/ "),
    *("<", ">", "=", "'", '"', "&", "&amp", "&#0;", "<!--", "-->", "<!", "<?", "/>"),
    *("href=", "class=aB-c", "start=99", "hidden"),
    *(" rowspan=65534 ", " colspan=70 ", " reversed ", " type=i ", " value=-1 ", " class=ln "),
    *("<![CDATA[", "]]>", "<?xml", " type=math/tex ", " style=font-size:0;clip:rect( ", " id=S:0 "),
    '<meta name=description content="好',
    "<meta name=description content=好>",
    " style=display:none ",
]
TABLE = "<table><tr><th>a<td><ol start=3><li>b</ol></table><pre>c<br>d</pre>"
NOISE_TOKENS = [
    *("\f", "\xad", "\ufffe", "ﬁ", "\U000e0041", "\u200b\u200c" * 4, "<think>", "</think>", "<!--"),
    *("-->", "\n```\n", "\n-- \n", "\n> ", "\nContents\n", " ....... 7\n", "\nRegards,\n", "\n2\n"),
]
NOISY_TEXT = "\n\n".join(
    [
        "<think>\nA scan.\n</think>\nHere is the extracted text:\n<!-- Please fill in -->",
        "Contents\n" + "".join(f"{page} Tides {'.' * 20} {2 * page}\n" for page in range(1, 6)),
        *(f"Harbour report\n{PAGE[400 * page :][:200]}\nPage {page}" for page in range(1, 4)),
        "Regards,\nIda Brandt\n555-010-0199\n-- \nSent from my iPhone",
        "On 4 May 2026, Noor <noor@kiln.example> wrote:\n> " + "aB3/xY9+" * 20,
        "From: Noor\nTo: Ida\nSubject: Tides",
    ]
)
FORMULAS = "<p>1<sup>2</sup><s>3</s><math><mfrac><mn>4</mn><mi>é</mi></mfrac></math>"


@cache
def get_all_signals_gate():
    gates = {"too_short": {"min_word_count": 0}, "domains": {"block": ["b.example"]}}
    policy = QualityPolicy(gates=gates, langpack={"language_tag": "vi"})
    return Gate(policy, all_signals=True, strip_boilerplate=True)


@cache
def get_redacting_gate():
    """Return a redacting gate that keeps almost every text, because only kept texts get
    a sketch.
    """
    scored_gates = (
        "damaged_text",
        "garbled_text",
        "looping_text",
        "repeated_paragraphs",
        "too_short",
    )
    gates = {
        name: {"action": "flag"} for name in (*scored_gates, "blocked_page", "off_target_language")
    }
    gates["sensitive_data"] = {"find": ALL_KINDS, "redact": True, "action": "flag"}
    policy = QualityPolicy(gates=gates, duplicates={"scope": "none"}, penalties={"detector": 0})
    return Gate(policy, strip_boilerplate=True)


def fuzz_scan(rng):
    sources = [
        PAGE,
        *NON_ENGLISH_TEXTS.values(),
        *generate_edge_case_texts(3, seed=rng.random()),
        "",
        "",
    ]
    sample = rng.choice(SENSITIVE_FORMATS)(rng)
    sources += [sample.text_with_context, inject_sample(rng, PAGE[:300], sample)] * 2
    tokens = [
        *TEXT_TOKENS,
        *(chr(rng.randrange(max_code_point)) for max_code_point in (0x800, 0x10000, 0x110000)),
    ]
    tokens += [sample.text_with_context, *"=:@-\\'\"4"]
    texts = [mutate_sequence(rng.choice(sources), tokens, rng) for _ in range(rng.randint(1, 3))]
    verdicts = get_all_signals_gate().judge_batch(texts)
    for text, verdict in zip(texts, verdicts, strict=True):
        assert "scoring_failed" not in verdict.codes
        assert np.isfinite(list(verdict.signals.values())).all()
        normalized_text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        span_text = "".join(span.text for span in get_all_signals_gate().spans(text))
        assert unicodedata.normalize("NFD", span_text) == unicodedata.normalize(
            "NFD", normalized_text
        )
        assert verdict.removed or verdict.word_count >= len(normalized_text.split())
    assert get_all_signals_gate().judge(texts[-1]) == verdicts[-1]
    _check_redaction(texts[0], sample)
    _check_sketches(texts)
    _check_removers([*texts, mutate_sequence(NOISY_TEXT, [*tokens, *NOISE_TOKENS], rng)])


def _check_removers(texts):
    """Check that edits cover whole characters of one document, whatever else is in the batch."""
    scan, last_scan = scan_texts(texts), scan_texts(texts[-1:])
    for find_edits in REMOVERS.values():
        edits = find_edits(scan, np.arange(len(texts)))
        documents = scan.documents[scan.documents["end"].searchsorted(edits["start"])]
        assert ((edits["start"] < edits["end"]) & (edits["end"] <= documents["end"])).all()
        assert (scan.text[np.r_[edits["start"], edits["end"]]] & 0xC0 != 0x80).all()
        alone = apply_edits(last_scan, [find_edits(last_scan, np.arange(1))]).texts.get(0)
        assert apply_edits(scan, [edits]).texts.get(len(texts) - 1) == alone


def _check_redaction(text, sample):
    """Check that findings are ordered and disjoint, and that a secret is detected after any `text`.

    Numbers are exempt, because their detection depends on the preceding context.
    """
    end = 0
    for finding in get_redacting_gate().pipeline.scanner.find_values(text):
        assert end <= finding.start < finding.end <= len(text)
        end = finding.end
    if sample.kind == "secret" and sample.value not in get_redacting_gate().redact(
        sample.text_with_context
    ):
        text = f"{text}\n\nAnd then this.\n\n{sample.text_with_context}"
        assert not get_redacting_gate().redact(text).endswith(sample.text_with_context)


def _check_sketches(texts):
    """Check that a repeated text is reported as a duplicate if and only if it was indexed."""
    index = DuplicateIndex()
    first_verdict, *_, repeat_verdict = verdicts = get_redacting_gate().judge_batch(
        [*texts, texts[0]], index
    )
    # A chain of values may exceed the limit on redaction passes, which quarantines the text.
    issues = [issue for verdict in verdicts for issue in verdict.issues]
    failures = [issue.message for issue in issues if issue.code == "scoring_failed"]
    assert all(IncompleteRedactionError.__name__ in message for message in failures)
    assert first_verdict.duplicate_of is None
    single_text_index = DuplicateIndex()
    get_redacting_gate().judge_batch(texts[:1], single_text_index)
    assert ("duplicate" in repeat_verdict.codes) == bool(len(single_text_index))


def fuzz_markup(rng):
    sources = [
        render_html_page(ARTICLE + TABLE, overlay=CONSENT_DIALOG),
        TABLE + FORMULAS,
        APP_SHELL,
        "",
    ]
    html = mutate_sequence(rng.choice(sources), [*HTML_TOKENS, *TEXT_TOKENS], rng)
    html = html[: rng.choice([None, rng.randint(0, len(html))])]
    is_html_document(html)
    verdict = get_html_gate().judge(html)
    assert "scoring_failed" not in verdict.codes
    assert b"\0" not in verdict.clean_text.encode()


@cache
def get_html_gate():
    return Gate(QualityPolicy(text_format="html"))
