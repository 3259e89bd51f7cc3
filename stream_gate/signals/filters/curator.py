"""The NeMo Curator filters that have no built-in equivalent."""

from ast import literal_eval
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from stream_gate.signals.registry import Direction, Units


class CuratorFilter(NamedTuple):
    """The declaration of a Curator filter.

    `path_parameter` is the constructor parameter that receives the policy's `path`. `options` lists
    the other allowed parameters.
    """

    class_path: str
    direction: Direction
    units: Units
    description: str
    path_parameter: str | None = None
    options: tuple[str, ...] = ()

    def load_class(self) -> Callable[..., Any]:
        module_name, _, class_name = self.class_path.rpartition(".")
        filter_class: Callable[..., Any] = getattr(
            import_module(f"nemo_curator.stages.text.filters.{module_name}"), class_name
        )
        return filter_class

    def build_arguments(self, path: Path | None) -> dict[str, Any]:
        if (path is None) != (self.path_parameter is None):
            raise ValueError("it takes no path" if path else "it needs a path")
        if self.path_parameter == "cache_dir":
            # If `cache_dir` lacks this directory, Curator downloads an archive into it.
            if not (path and path.name == "histograms" and path.is_dir()):
                raise ValueError("its path must be Curator's unpacked `histograms` directory")
            path = path.parent
        arguments: dict[str, Any] = {self.path_parameter: str(path)} if self.path_parameter else {}
        return arguments | ({"min_langid_score": 0} if self is _LANGUAGE_FILTER else {})

    def get_scorer(self, instance: Any) -> Callable[[str], Any]:
        def score_confidence(text: str) -> Any:
            result = instance.score_document(text)  # A string such as "[0.98, 'en']".
            return literal_eval(result)[0] if instance.keep_document(result) else 0

        return score_confidence if self is _LANGUAGE_FILTER else instance.score_document


_CODE_MODULE = "heuristic.code.code"
_STRING_MODULE = "heuristic.string"
_FASTTEXT_MODULE = "fasttext.fasttext_filters"

# fmt: off
_LANGUAGE_FILTER = CuratorFilter(
    f"{_FASTTEXT_MODULE}.FastTextLangId", "min", "ratio",
    "A fastText model's confidence in its language; 0 if that is not `lang`",
    "model_path", ("lang",))

CURATOR_FILTERS = {
    "python_comment_ratio": CuratorFilter(
        f"{_CODE_MODULE}.PythonCommentToCodeFilter", "interval", "ratio",
        "Share of Python source in comments and docstrings"),
    "comment_ratio": CuratorFilter(
        f"{_CODE_MODULE}.GeneralCommentToCodeFilter", "interval", "ratio",
        "Share of source code in comments", options=("language",)),
    "lines_of_code": CuratorFilter(
        f"{_CODE_MODULE}.NumberOfLinesOfCodeFilter", "interval", "count", "Lines, blank ones too"),
    "tokenizer_fertility": CuratorFilter(
        f"{_CODE_MODULE}.TokenizerFertilityFilter", "min", "characters",
        "Characters to a token of a SentencePiece model", "path_to_tokenizer"),
    "xml_header": CuratorFilter(
        f"{_CODE_MODULE}.XMLHeaderFilter", "max", "count", "1 if it opens with an XML declaration"),
    "alpha_ratio": CuratorFilter(
        f"{_CODE_MODULE}.AlphaFilter", "min", "ratio",
        "Share of characters that are ASCII letters"),
    "html_text_ratio": CuratorFilter(
        f"{_CODE_MODULE}.HTMLBoilerplateFilter", "min", "ratio",
        "Share of HTML that is visible text"),
    "per_extension": CuratorFilter(
        f"{_CODE_MODULE}.PerExtensionFilter", "min", "count",
        "1 if it meets the rules for its file extension", "metadata_file", ("lang", "extension")),
    "pornographic_urls": CuratorFilter(
        f"{_STRING_MODULE}.PornographicUrlsFilter", "max", "count",
        "1 if a URL in it holds 'porn'"),
    "substring": CuratorFilter(
        f"{_STRING_MODULE}.SubstringFilter", "interval", "count", "1 if it holds the given text",
        options=("substring", "position")),
    "fasttext_quality": CuratorFilter(
        f"{_FASTTEXT_MODULE}.FastTextQualityFilter", "min", "ratio",
        "A fastText model's probability of its good label", "model_path", ("label",)),
    "fasttext_language": _LANGUAGE_FILTER,
    "histogram": CuratorFilter(
        "histogram.histogram.HistogramFilter", "min", "count",
        "1 if enough of it is in the language's usual characters",
        "cache_dir", ("lang", "threshold")),
}
# fmt: on
