"""Cross-validation folds by site and origin, and models that were trained without some examples."""

import hashlib
import json
import zlib
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

import stream_gate
from stream_gate import Document, Gate, QualityPolicy
from stream_gate.corpus.corpus import Corpus
from stream_gate.inference.model_file import find_detector
from stream_gate.jobs import train
from stream_gate.pipeline.decoding.decoder import decode_records
from stream_gate.pipeline.records import Fields
from stream_gate.training.examples import TrainingSets

FOLD_COUNT = 3
CACHE_DIRECTORY = user_cache_path("stream-gate-benchmarks", ensure_exists=True)
DOCUMENT_SETS = ("kinds_dev", "documents_dev", "messages_dev", "prose_dev")


def assign_fold(site):
    return zlib.crc32(f"benchmark {site}".encode()) // 7 % FOLD_COUNT


def get_record_site(record):
    document = Document("", source=record.get("source"))
    return record.get("origin") or train.get_registered_domain(document)


@cache
def load_training_sets(corpus_directory):
    """Return the inputs of the command that builds the bundled model."""

    def load_examples(name, **field_names):
        corpus = Corpus.from_files([corpus_directory / f"{name}.jsonl.gz"])
        return train.load_examples(corpus, train.LabelFields(**field_names))

    return TrainingSets(
        load_examples("dev"),
        load_examples("human_dev"),
        [example for name in DOCUMENT_SETS for example in load_examples(name, lines="")],
        train.load_html_pages([corpus_directory / "dev_html.jsonl.zst"]),
    )


def train_model(corpus_directory, name, is_training_example, parts=()):
    """Return the path of a model trained on the examples that `is_training_example` accepts.

    The file is cached under `name` until the training or inference code changes.
    """
    package_directory, digest = Path(stream_gate.__file__).parent, hashlib.sha256()
    for package_name in ("inference", "training"):
        for path in sorted((package_directory / package_name).rglob("*.*")):
            digest.update(b"" if path.suffix == ".pyc" else path.read_bytes())
    model_path = CACHE_DIRECTORY / f"{name}-{digest.hexdigest()[:16]}.safetensors"
    if not model_path.exists():
        training_sets = load_training_sets(corpus_directory).select_examples(is_training_example)
        model = train.train_from_scratch(training_sets, lambda _: None, find_detector(), parts)
        model_path.write_bytes(model)
    return model_path


def train_without_fold(corpus_directory, fold):
    return train_model(
        corpus_directory, f"fold-{fold}", lambda example: assign_fold(example.site) != fold
    )


def build_gate(model_path, **settings):
    """Return a gate with the model at `model_path`, any language, and otherwise the defaults."""
    return Gate(QualityPolicy(detector={"path": model_path}, **settings).with_languages("any"))


def judge_out_of_fold(model_paths, texts, sites, **settings):
    """Return a verdict for each of `texts`, from the model whose training excluded its site."""
    verdicts, folds = {}, list(map(assign_fold, sites))
    for fold, model_path in enumerate(model_paths):
        indices = [index for index, text_fold in enumerate(folds) if text_fold == fold]
        # Judge records, as `filter` and `serve` do. They redact a secret in the removed text,
        # whereas `judge_batch` cannot rewrite its input and stops the text.
        values = [json.dumps({"text": texts[index]}).encode() for index in indices]
        pipeline = build_gate(model_path, **settings).pipeline
        fold_verdicts = pipeline.run(decode_records(values, Fields())).verdicts
        verdicts.update(zip(indices, fold_verdicts, strict=True))
    return [verdicts[index] for index in range(len(texts))]
