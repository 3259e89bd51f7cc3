"""Trains the `extraction_failure` and `automated_message` classifiers."""

import random
import re
from collections.abc import Iterator, Sequence
from functools import partial

from stream_gate.inference.blocked_page.page_features import BLOCKED_PAGE_KINDS
from stream_gate.inference.classifier_layers import serialize_layers
from stream_gate.inference.machine_text import (
    EXTRACTION_FAILURE_KINDS,
    MACHINE_TEXT_KINDS,
    MachineTextClassifiers,
    compute_machine_text_features,
)
from stream_gate.inference.model_parts import Arrays
from stream_gate.training.augmentation.blocked_pages import (
    PageText,
    load_synthetic_pages,
    load_translated_pages,
)
from stream_gate.training.augmentation.layout import change_layout
from stream_gate.training.augmentation.messages import add_mail_envelope, generate_chat
from stream_gate.training.classifier_examples import has_enough_good_documents, select_good_examples
from stream_gate.training.examples import Example, TrainingSets
from stream_gate.training.folds import get_fold
from stream_gate.training.hashed_linear_trainer import (
    LabelledText,
    compute_out_of_fold_features,
    fit_document_mlp,
    fit_linear_models,
    sample_excerpt,
)
from stream_gate.training.notice_sentences import build_sentence_targets, extract_sentence_keys

_CHAT_KIND, _MAIL_KINDS = "chat_events", ("auto_reply", "bounce")
_CONTENT_TARGETS = build_sentence_targets(None, MACHINE_TEXT_KINDS)
_GOOD_TARGETS = 0, 0  # For the MLPs: extraction failure, automated message.
_VARIANTS_PER_TEXT = 16
_SENTENCE_BOUNDARY_PATTERN = re.compile(r"(?<=[.?!]) |(?<=[。？！])(?=.)")


def fit_machine_text_classifiers(training_sets: TrainingSets) -> Arrays | None:
    """Return the classifiers' tensors, or None if `training_sets` has too few good documents."""
    if not has_enough_good_documents(training_sets):
        return None
    rng = random.Random(0)
    good_examples = select_good_examples(training_sets, rng)
    notices = [notice for kind in MACHINE_TEXT_KINDS for notice in load_synthetic_pages(kind)]
    linear_models = fit_linear_models(
        [*_generate_sentences(notices, good_examples, rng)],
        extract_sentence_keys,
        learning_rate=0.13,
        positive_key_priority=8,
    )
    documents = [
        *_generate_positive_documents(notices, good_examples, rng),
        *_generate_negative_documents(notices, good_examples, rng),
    ]
    rows = compute_out_of_fold_features(
        documents, [partial(compute_machine_text_features, model) for model in linear_models]
    )
    mlps = (fit_document_mlp(rows, documents, index, epochs=30) for index in (0, 1))
    return serialize_layers(MachineTextClassifiers(linear_models[-1], *mlps))


def _generate_sentences(
    notices: list[PageText], good_examples: list[Example], rng: random.Random
) -> Iterator[LabelledText]:
    for notice in notices * 4:
        text = (
            generate_chat(notice.lines, [], 10, rng)
            if notice.kind == _CHAT_KIND
            else "\n".join(notice.lines)
        )
        targets = build_sentence_targets(notice.kind, MACHINE_TEXT_KINDS)
        yield LabelledText(text, notice.group, targets, 2)
    for page in [*load_synthetic_pages("about_machine_text")] * 2:
        yield LabelledText("\n".join(page.lines), page.group, _CONTENT_TARGETS, 2)
    for page in _load_other_pages():
        yield LabelledText("\n".join(page.lines[:12]), page.group, _CONTENT_TARGETS)
    for example in good_examples:
        text = sample_excerpt(example.text, 400, rng)
        if rng.random() < 0.03:
            text = generate_chat([], _split_messages(text, rng), 0, rng)
        elif rng.random() < 0.02:
            text = "\n".join(add_mail_envelope([text], text[:20], rng))
        yield LabelledText(text, example.site, _CONTENT_TARGETS)
        # Mail that a person wrote shares most of its phrases with these notices.
        if example.kind == "email":
            yield LabelledText(example.text[:600], example.site, _CONTENT_TARGETS)


def _generate_positive_documents(
    notices: list[PageText], good_examples: list[Example], rng: random.Random
) -> Iterator[LabelledText]:
    for notice in notices:
        is_failure = notice.kind in EXTRACTION_FAILURE_KINDS
        # Only texts of one fold are combined, so that all their features are out-of-fold.
        similar_notices = [
            other
            for other in notices
            if (other.language, get_fold(other.group)) == (notice.language, get_fold(notice.group))
            and other.kind == notice.kind
            and other != notice
        ]
        for _ in range(_VARIANTS_PER_TEXT):
            other_text = sample_excerpt(rng.choice(good_examples).text, 120, rng)
            if notice.kind == _CHAT_KIND:
                text = generate_chat(notice.lines, [], rng.choice([4, 10, 20, 60]), rng)
            else:
                text = _vary_notice(notice, similar_notices, other_text, rng)
            yield LabelledText(text, notice.group, (is_failure, not is_failure))


def _vary_notice(
    notice: PageText, similar_notices: list[PageText], other_text: str, rng: random.Random
) -> str:
    """Return `notice`, randomly extended, reformatted, or made a mail that quotes `other_text`."""
    lines = list(notice.lines)
    if similar_notices and rng.random() < 0.4:
        sentences = _split_sentences(rng.choice(similar_notices).lines)
        lines += sentences[rng.randrange(len(sentences)) :]
    if notice.kind in _MAIL_KINDS and rng.random() < 0.5:
        lines = add_mail_envelope(lines, other_text[:25], rng)
        lines += [other_text] * (rng.random() < 0.3)
    text = "\n".join(lines)
    return change_layout(text, rng) if rng.random() < 0.3 else text


def _generate_negative_documents(
    notices: list[PageText], good_examples: list[Example], rng: random.Random
) -> Iterator[LabelledText]:
    """Yield good documents and chunks, including ones that contain or discuss a notice."""
    for page in [*load_synthetic_pages("about_machine_text")] * 16:
        text = change_layout("\n".join(page.lines), rng)
        yield LabelledText(text, page.group, _GOOD_TARGETS, 2)
    for page in _load_other_pages():
        yield LabelledText("\n".join(page.lines[:8]), page.group, _GOOD_TARGETS)
    for example in good_examples:
        yield LabelledText(example.text[:2000], example.site, _GOOD_TARGETS, 2)
        chunk = sample_excerpt(example.text, rng.choice([100, 300, 600]), rng)
        yield LabelledText(chunk, example.site, _GOOD_TARGETS)
    for example in good_examples[::10]:
        text = sample_excerpt(example.text, rng.choice([80, 150, 300]), rng)
        mail_lines = add_mail_envelope([text], text[:25], rng)
        yield LabelledText("\n".join(mail_lines), example.site, _GOOD_TARGETS)
        chat = generate_chat([], _split_messages(text, rng), 0, rng)
        yield LabelledText(chat, example.site, _GOOD_TARGETS)
    for example in good_examples[::8]:
        notice, text = rng.choice(notices), sample_excerpt(example.text, 900, rng)
        if notice.kind == _CHAT_KIND:
            messages = _split_messages(text, rng)
            text = generate_chat(notice.lines, messages, rng.randint(0, len(messages)), rng)
        elif len(text.split()) > 100 and rng.random() < 0.5:
            text = "\n".join([*_split_sentences(notice.lines)[:3], text])
        else:
            words = text[: rng.randint(300, 600)].split(" ")
            words.insert(rng.randrange(len(words)), f'"{_split_sentences(notice.lines)[0]}"')
            text = " ".join(words)
        yield LabelledText(text, example.site, _GOOD_TARGETS)


def _load_other_pages() -> Iterator[PageText]:
    """Yield texts that resemble notices, but are content or belong to the `blocked_page` gate."""
    for kind in (*BLOCKED_PAGE_KINDS, "about"):
        yield from load_synthetic_pages(kind)
    yield from load_translated_pages("other")


def _split_sentences(lines: Sequence[str]) -> list[str]:
    return [sentence for line in lines for sentence in _SENTENCE_BOUNDARY_PATTERN.split(line)]


def _split_messages(text: str, rng: random.Random) -> list[str]:
    words, length = text.split(), rng.randint(3, 14)
    return [" ".join(words[start : start + length]) for start in range(0, len(words), length)]
