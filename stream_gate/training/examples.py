"""The labelled inputs of training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from stream_gate.core.errors import RefusalError

# Maps the corpus's blocked-page kinds to the classifier's.
BLOCKED_KIND_BY_CORPUS_KIND = {
    "error_page": "error",
    "bot_wall": "bot",
    "login_page": "login",
    "consent_wall": "consent",
}


@dataclass(frozen=True, slots=True)
class Example:
    """A text and its labels. Examples with the same `site` are in the same cross-validation fold.

    `junk` ranges from 0 (good) to 1 (junk). `line_labels` has one character per line of `text`: 1
    for content and 0 for boilerplate.
    """

    text: str
    site: str
    junk: float | None = None
    line_labels: str | None = None
    kind: str | None = None  # The document type, such as `code` or `bot_wall`.


@dataclass(frozen=True, slots=True)
class HtmlPage:
    """An HTML page, and the reference text of its main content."""

    html: str
    main_text: str
    site: str


@dataclass(frozen=True, slots=True)
class TrainingSets:
    """The inputs of `train --from-scratch`. Every example has a `site` attribute."""

    pages: Sequence[Example] = ()  # Web pages with boilerplate labels.
    # Texts in any language, labelled natural or unnatural.
    prose: Sequence[Example] = ()
    kinds: Sequence[Example] = ()  # Good and junk documents of many types.
    html: Sequence[HtmlPage] = ()

    def select_examples(self, predicate: Callable[[Any], bool]) -> TrainingSets:
        """Return a copy with only the examples that satisfy `predicate`."""
        return TrainingSets(
            *(list(filter(predicate, getattr(self, field.name))) for field in fields(self))
        )


def build_insufficient_data_error(
    description: str, actual_count: int, required_count: int
) -> RefusalError:
    cause = f"training needs {required_count} {description}, and the input has {actual_count}."
    return RefusalError(
        "too_little_data", cause, "Add more data. docs/choosing-a-policy.md lists the minimums."
    )
