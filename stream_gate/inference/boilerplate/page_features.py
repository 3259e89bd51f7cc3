"""Document features that show whether a text is a web page, and how much content it has.

Unlike the summary features, these are absolute amounts. A page with a long menu still has its
article.
"""

from stream_gate.inference.boilerplate.context_features import saturate_count
from stream_gate.inference.model_parts import Floats
from stream_gate.jit.decorators import callee, make_column_enum
from stream_gate.text.scan import Records

# Each of these is an estimate of a number of words in the full text.
_WORD_COUNTS = (
    "all",
    "content",
    "confident_content",
    "content_prose",
    "longest_content_run",
    "confident_boilerplate",
)
# Each count gives one feature per value here, which is the count at which the feature is 0.5.
_HALF_SATURATIONS = (30, 300)
PAGE_FEATURES = (
    *(f"{name}_words_{count}" for count in _HALF_SATURATIONS for name in _WORD_COUNTS),
    # These two are the mean boilerplate probability of the first and the last `_EDGE_WORDS`.
    "first_words_boilerplate",
    "last_words_boilerplate",
    # These two sum the lexicon's `chrome` weights. `compute_summary_features` computes them.
    "word_chrome_score",
    "bigram_chrome_score",
)
COLUMN = make_column_enum(*PAGE_FEATURES)
PAGE_FEATURE_COUNT = len(PAGE_FEATURES)

_EDGE_WORDS = 16
_MIN_PROSE_BLOCK_WORDS = 25


@callee
def compute_page_features(
    segments: Records, probabilities: Floats, coverage: float, row: Floats
) -> None:
    """Write the `PAGE_FEATURES`, except the chrome scores, into the zero-initialized `row`."""
    term_count = float(segments[-1].end)
    content = confident_content = prose = run = longest_run = confident_boilerplate = 0.0
    edge_words = min(_EDGE_WORDS, term_count)
    for index, segment in enumerate(segments):
        first, end, probability = float(segment.first), float(segment.end), probabilities[index]
        content += (end - first) * (1 - probability)
        confident_content += (end - first) * (probability < 0.15)
        is_prose = segment.block_words >= _MIN_PROSE_BLOCK_WORDS
        prose += (end - first) * (1 - probability) * is_prose
        run = max(0.0, run + (end - first) * (1 - 2 * probability))
        longest_run = max(longest_run, run)
        confident_boilerplate += (end - first) * (probability > 0.9)
        first_words = max(0.0, min(end, edge_words) - first)
        last_words = max(0.0, end - max(first, term_count - edge_words))
        row[COLUMN.first_words_boilerplate] += probability * first_words / edge_words
        row[COLUMN.last_words_boilerplate] += probability * last_words / edge_words
    column = 0
    for half_saturation in _HALF_SATURATIONS:
        for count in (
            term_count, content, confident_content, prose, longest_run, confident_boilerplate
        ):  # fmt: skip
            row[column] = saturate_count(count / coverage, half_saturation)
            column += 1
