"""Trains the `blocked_page` classifier: a linear model for sentences, then MLPs for pages."""

import math
import random
import re
from collections.abc import Iterator, Sequence
from functools import partial

from stream_gate.inference.blocked_page.page_features import (
    BLOCKED_PAGE_KINDS,
    compute_blocked_features,
)
from stream_gate.inference.hashed_linear_model import HashedLinearModel
from stream_gate.inference.mlp import MLP
from stream_gate.training.augmentation.blocked_pages import (
    PageText,
    embed_in_boilerplate,
    generate_menu,
    generate_status_pages,
    load_synthetic_pages,
    load_translated_pages,
)
from stream_gate.training.augmentation.corruption import split_words
from stream_gate.training.augmentation.notation import generate_notation
from stream_gate.training.classifier_examples import sample_chunk
from stream_gate.training.examples import BLOCKED_KIND_BY_CORPUS_KIND, Example, TrainingSets
from stream_gate.training.folds import get_fold
from stream_gate.training.hashed_linear_trainer import (
    MISSING_TARGET,
    LabelledText,
    compute_out_of_fold_features,
    fit_document_mlp,
    fit_linear_models,
    sample_excerpt,
)
from stream_gate.training.notice_sentences import build_sentence_targets, extract_sentence_keys

# Boilerplate that matches may be a notice or a form, so it is not used as a negative example.
_NOTICE_PATTERN = re.compile(
    r"cookie|consent|log ?in|sign ?(in|up)|password|subscri|javascript|browser|captcha|account"
    r"|error|wrong|accept|regist|personal|remember|user ?name|not found"
)
_COOKIE_NOTICE_PATTERN = re.compile(
    r"(?i)\b(we|site|partners) .{0,30}\bcookies|cookies (are|to|allow|help) "
)
_FORM_PATTERN = re.compile(r"(?i)password|remember|user ?name|error|not found")
_ACCOUNT_LINKS = ["Sign in", "Log in", "Register", "My account", "Subscribe"] * 2
_ACCOUNT_LINKS += ["Cookie settings", "Accept cookies", "Privacy policy", "Terms of use"] * 2
_build_sentence_targets = partial(build_sentence_targets, kinds=BLOCKED_PAGE_KINDS)
_CONTENT_TARGETS = _build_sentence_targets(None)
# Doubles the odds, because the MLP underrates blocked pages from origins that it has not seen.
_BLOCKED_LOGIT_OFFSET = math.log(2)
_NOT_FOUND_PATTERN = re.compile(r"(?i)\b404\b|not (be )?found")


def fit_blocked_page_models(
    training_sets: TrainingSets, good_examples: list[Example], rng: random.Random
) -> tuple[HashedLinearModel, MLP, MLP]:
    """Return the sentence model, the blocked-page MLP and the not-found MLP."""
    blocked_pages = [page for kind in BLOCKED_PAGE_KINDS for page in load_synthetic_pages(kind)] + [
        *generate_status_pages()
    ]
    translated_pages = [page for kind in BLOCKED_PAGE_KINDS for page in load_translated_pages(kind)]
    corpus_pages = [
        example for example in training_sets.kinds if example.kind in BLOCKED_KIND_BY_CORPUS_KIND
    ]
    boilerplate_examples = [
        example
        for example in training_sets.pages
        if example.junk == 1 and not example.line_labels and example.text.strip()
    ]

    hard_negatives = [*_find_hard_negatives(good_examples)]

    sentences = [
        *_generate_positive_sentences(blocked_pages + translated_pages, corpus_pages),
        *_generate_negative_sentences(good_examples, boilerplate_examples, rng),
    ]
    sentences += (
        LabelledText(example.text, example.site, _CONTENT_TARGETS) for example in hard_negatives
    )
    linear_models = fit_linear_models(
        sentences, extract_sentence_keys, learning_rate=0.13, positive_key_priority=8
    )

    site_renderer = _SiteRenderer(
        boilerplate_examples,
        [example for example in training_sets.prose if example.junk == 0] or good_examples,
        blocked_pages,
        rng,
    )
    pages = [
        *(
            LabelledText(example.text, example.site, (1, _get_not_found_target(example)), 5)
            for example in corpus_pages
        ),
        *_generate_positive_pages(
            blocked_pages, translated_pages, good_examples, site_renderer, rng
        ),
        *(
            LabelledText("\n".join(notice_lines), example.site, (1, 0))
            for example in boilerplate_examples
            if (notice_lines := _extract_cookie_notice(example))
        ),
        *(
            LabelledText(
                site_renderer.render_page(example.text.split("\n"), 0),
                example.site,
                (1, _get_not_found_target(example)),
            )
            for example in corpus_pages * 2
        ),
        *(
            LabelledText(example.text, example.site, (0, MISSING_TARGET), 3)
            for example in good_examples
            if len(example.text) < 8000
        ),
        *(
            LabelledText(menu, menu, (0, MISSING_TARGET), 1.5)
            for menu in site_renderer.generate_menu_only_pages()
        ),
        *(
            LabelledText(example.text, example.site, (0, MISSING_TARGET), 2)
            for example in hard_negatives
        ),
        *(
            LabelledText(example.text, example.site, (MISSING_TARGET, 0), 0.5)
            for example in boilerplate_examples
            if not _NOT_FOUND_PATTERN.search(example.text)
        ),
        *(
            LabelledText(split_words(example.text[:900], rng), example.site, (0, MISSING_TARGET))
            for example in good_examples[::80]
        ),
        *_generate_negative_pages(blocked_pages, good_examples, site_renderer, rng),
    ]
    rows = compute_out_of_fold_features(
        pages,
        [partial(compute_blocked_features, fold_model) for fold_model in linear_models],
    )
    blocked_mlp = fit_document_mlp(rows, pages, 0, epochs=40)
    blocked_mlp.output[-1] += _BLOCKED_LOGIT_OFFSET
    return linear_models[-1], blocked_mlp, fit_document_mlp(rows, pages, 1, epochs=40)


def _get_not_found_target(example: Example) -> float:
    """Return `MISSING_TARGET` if `example` may be a "not found" page, else 0.

    The corpus does not label which of its error pages are for a missing document.
    """
    return (
        MISSING_TARGET
        if example.kind == "error_page" or _NOT_FOUND_PATTERN.search(example.text)
        else 0
    )


def _find_hard_negatives(good_examples: list[Example]) -> Iterator[Example]:
    """Yield the passages of `good_examples` with the most `_NOTICE_PATTERN` matches."""
    for example in good_examples:
        if not example.line_labels:
            starts = range(0, min(len(example.text), 20_000) - 400, 800)
            passages = [example.text[start : start + 800] for start in starts]
            match_counts = [len(_NOTICE_PATTERN.findall(passage.lower())) for passage in passages]
            for match_count, passage in sorted(zip(match_counts, passages, strict=True))[-3:]:
                if match_count >= 3:
                    yield Example(passage, example.site)


def _extract_cookie_notice(example: Example) -> list[str]:
    return [
        line[:600] for line in example.text.split("\n") if _COOKIE_NOTICE_PATTERN.search(line[:600])
    ][:8]


def _generate_positive_sentences(
    synthetic_pages: list[PageText], corpus_pages: list[Example]
) -> Iterator[LabelledText]:
    for page in synthetic_pages:
        yield LabelledText("\n".join(page.lines), page.group, _build_sentence_targets(page.kind), 3)
    for example in corpus_pages:
        kind, lines = BLOCKED_KIND_BY_CORPUS_KIND[example.kind or ""], example.text.split("\n")
        if kind == "login":
            lines = [line for line in lines if _NOTICE_PATTERN.search(line.lower())]
        # A long page is mostly menus.
        elif kind != "consent" and len(example.text) > 1300:
            continue
        targets = _build_sentence_targets(kind)
        if kind == "error":
            targets[2:4] = MISSING_TARGET, MISSING_TARGET
        text = "\n".join(line for line in lines if kind == "login" or len(line) > 15)
        yield LabelledText(text[:2000], example.site, targets, 1.5)


def _generate_negative_sentences(
    good_examples: list[Example], boilerplate_examples: list[Example], rng: random.Random
) -> Iterator[LabelledText]:
    zero_targets = [0] * (2 + len(BLOCKED_PAGE_KINDS))
    for page in load_synthetic_pages("about"):
        yield LabelledText("\n".join(page.lines), page.group, _CONTENT_TARGETS, 2)
    for page in load_translated_pages("other"):
        yield LabelledText("\n".join(page.lines), page.group, _CONTENT_TARGETS)
    for example in good_examples:
        if not example.line_labels:
            yield LabelledText(
                sample_excerpt(example.text, 600, rng),
                example.site,
                _CONTENT_TARGETS,
            )
    for example in boilerplate_examples:
        lines = [
            line
            for line in example.text[:1500].split("\n")
            if not _NOTICE_PATTERN.search(line.lower())
        ]
        yield LabelledText("\n".join(lines), example.site, zero_targets, 0.5)
        yield LabelledText(
            "\n".join(_extract_cookie_notice(example)),
            example.site,
            _build_sentence_targets("consent"),
        )
    for example in good_examples[::20]:
        menu = "\n".join(generate_menu(example.text[:2000], rng)[:12])
        yield LabelledText(menu, example.site, [0, MISSING_TARGET, *zero_targets[2:]], 0.5)


class _SiteRenderer:
    """Renders lines as a page, optionally inside real menus or generated foreign ones."""

    def __init__(
        self,
        boilerplate_examples: list[Example],
        prose: list[Example],
        blocked_pages: list[PageText],
        rng: random.Random,
    ) -> None:
        self._menus = [
            [line for line in example.text.split("\n")[:250] if len(line) < 60]
            for example in boilerplate_examples
        ]
        self._prose, self._rng = prose, rng
        self._consent_banners = [page.lines for page in blocked_pages if page.kind == "consent"]

    def generate_menu_only_pages(self) -> Iterator[str]:
        """Yield negative examples that are only menus, including login and cookie links."""
        for menu in self._menus:
            links = [link for link in menu if len(link) < 25 and not _FORM_PATTERN.search(link)]
            links = self._rng.sample(links, min(len(links), self._rng.choice([12, 25, 60])))
            links += self._rng.sample(_ACCOUNT_LINKS, self._rng.randint(0, len(links) // 6))
            yield embed_in_boilerplate(["Home"], self._rng.sample(links, len(links)), self._rng)

    def render_page(self, lines: Sequence[str], no_menu_probability: float) -> str:
        rng, menu_lines = self._rng, list[str]()
        if rng.random() > no_menu_probability:
            if self._menus and rng.random() < 0.6:
                menu_lines = rng.choice(self._menus)[: rng.choice([5, 15, 40, 100, 250])]
            else:
                menu_lines = generate_menu(rng.choice(self._prose).text, rng)
            if rng.random() < 0.2:
                lines = [*lines, *rng.choice(self._consent_banners)[:3]]
        return embed_in_boilerplate(lines, menu_lines, rng)


def _generate_positive_pages(
    blocked_pages: list[PageText],
    translated_pages: list[PageText],
    good_examples: list[Example],
    site_renderer: _SiteRenderer,
    rng: random.Random,
) -> Iterator[LabelledText]:
    for page in blocked_pages * 10 + translated_pages * 3:
        if page.group.endswith(f" {page.kind}"):
            lines = rng.sample(page.lines, min(len(page.lines), rng.randint(3, 6)))
        else:
            lines = [line for line in page.lines if rng.random() < 0.9] or list(page.lines)
        # Append lines of another page with the same kind and language.
        if rng.random() < 0.3:
            similar_pages = [
                candidate
                for candidate in blocked_pages + translated_pages
                if (candidate.kind, candidate.language) == (page.kind, page.language)
                and get_fold(candidate.group) == get_fold(page.group)
            ]
            lines += rng.choice(similar_pages).lines[:8]
        # Prepend an article preview.
        if page.kind == "paywall" and rng.random() < 0.5:
            lines.insert(0, " ".join(rng.choice(good_examples).text.split()[: rng.randint(10, 50)]))
        targets = 1, float(page.kind == "not_found")
        yield LabelledText(
            site_renderer.render_page(lines, no_menu_probability=0.45),
            page.group,
            targets,
            0.6 + 0.4 * targets[1],
        )


def _generate_negative_pages(
    blocked_pages: list[PageText],
    good_examples: list[Example],
    site_renderer: _SiteRenderer,
    rng: random.Random,
) -> Iterator[LabelledText]:
    """Yield good documents that are short, are on a site with notices, or quote a blocked page."""
    targets = 0, MISSING_TARGET
    for page in [*load_synthetic_pages("about")] * 8:
        no_menu_probability = 0.6 if len("".join(page.lines)) > 120 else 1
        yield LabelledText(
            site_renderer.render_page(page.lines, no_menu_probability), page.group, targets, 2
        )
    for page in [*load_translated_pages("other")] * 6:
        lines = rng.sample(page.lines, rng.randint(1, 10))
        yield LabelledText(
            site_renderer.render_page(lines, no_menu_probability=1), page.group, targets
        )
    yield from (
        LabelledText(sample_chunk(example.text, rng), example.site, targets, 1.5)
        for example in good_examples
        if not example.line_labels
    )
    for example in good_examples[::4]:
        text = sample_excerpt(example.text, rng.choice([60, 120, 250, 400]), rng)
        if not example.line_labels:
            yield LabelledText(text, example.site, targets)
        if rng.random() < 0.1:
            yield LabelledText(generate_notation(text, rng)[1], example.site, targets)
    for example in good_examples[1::7]:
        words = sample_excerpt(example.text, 400, rng).split()[rng.choice([0, 0, 9]) :]
        fragment = " ".join(words[: rng.randint(1, 9)])
        if not _NOTICE_PATTERN.search(fragment.lower()):
            yield LabelledText(fragment, example.site, targets, 2)
    for example in good_examples[1::10]:
        lines = sample_excerpt(example.text, rng.choice([700, 1000, 1600]), rng).split("\n")
        if not example.line_labels and len("".join(lines)) > 500:
            if rng.random() < 0.4:
                lines.insert(
                    rng.randint(0, len(lines)), rng.choice(rng.choice(blocked_pages).lines)
                )
            yield LabelledText(
                site_renderer.render_page(lines, no_menu_probability=0.3), example.site, targets
            )
