import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_gate.cli import options
from stream_gate.cli.terminal import print_json, print_line, track_progress

if TYPE_CHECKING:
    from stream_gate.pipeline.records import Fields
    from stream_gate.policy.schema import TextFormat

_FILE_TYPE = click.Path(path_type=Path)


@click.command("train")
@options.inputs_argument
@options.option(
    "--out", required=True, type=_FILE_TYPE, metavar="FILE", help="The model file to write."
)
@options.option(
    "--base",
    type=_FILE_TYPE,
    metavar="FILE",
    help="The model to start from. [default: the built-in model]",
)
@options.option(
    "--from-scratch",
    is_flag=True,
    help="Train a new model instead of adapting one. Needs line labels.",
)
@options.option(
    "--prose",
    multiple=True,
    metavar="INPUT",
    help="With --from-scratch: texts in any language, labelled good if natural and junk if not.",
)
@options.option(
    "--kinds",
    multiple=True,
    metavar="INPUT",
    help="With --from-scratch: documents of many kinds, each with a label, a kind and an origin.",
)
@options.option(
    "--html",
    multiple=True,
    metavar="INPUT",
    help="With --from-scratch: web pages, with the markup in an `html` field and the main content "
    "in `main`.",
)
@options.option(
    "--only",
    multiple=True,
    metavar="PART",
    help="With --from-scratch: train only this part, and copy the other parts from the base model.",
)
@options.option(
    "--label-field",
    default="label",
    metavar="NAME",
    help="The field with each document's label: good or junk.",
)
@options.option(
    "--line-labels-field",
    default="line_labels",
    metavar="NAME",
    help="The field with one character for each line: 1 for content, 0 for boilerplate.",
)
@options.text_format_option
@options.overwrite_option
@options.field_options
@options.json_option
def command(
    *,
    inputs: tuple[str, ...],
    out: Path,
    base: Path | None,
    from_scratch: bool,
    prose: tuple[str, ...],
    kinds: tuple[str, ...],
    html: tuple[str, ...],
    only: tuple[str, ...],
    text_format: TextFormat | None,
    label_field: str,
    line_labels_field: str,
    overwrite: bool,
    fields: Fields,
    as_json: bool,
) -> None:
    """Fit the detector to your documents.

    Unlabelled documents teach it your common words and recurring lines. Labelled documents also
    fine-tune its weights. The same input always gives the same model file.
    """
    if (prose or kinds or html or only) and not from_scratch:
        raise click.UsageError("--prose, --kinds, --html and --only need --from-scratch.")

    from stream_gate.corpus.atomic_output import stage_output
    from stream_gate.corpus.corpus import Corpus
    from stream_gate.inference.model_file import deserialize_detector, find_detector
    from stream_gate.jobs import train
    from stream_gate.training.examples import Example, TrainingSets

    if not set(only) <= set(part_names := [train.DETECTOR_PART, *train.PART_TRAINERS]):
        raise click.UsageError(f"--only takes one of: {', '.join(part_names)}.")

    def print_progress(step: str) -> None:
        print_line(f"{step}...", err=True, dim=True)

    label_fields = train.LabelFields(label_field, line_labels_field)

    def read_examples(paths: tuple[str, ...]) -> list[Example]:
        document_fields = label_fields._replace(lines="")  # Only web pages have line labels.
        corpora = (Corpus.from_files([path], fields) for path in paths)
        return [
            example
            for corpus in corpora
            for example in train.load_examples(corpus, document_fields)
        ]

    corpus = Corpus.from_files(inputs, fields)
    corpus.custom_fields |= label_fields.required_fields
    with stage_output(
        out.parent, [out.name], overwrite=overwrite, inputs=corpus.files
    ) as staging_directory:
        with track_progress(corpus, "Reading"):
            examples = train.load_examples(corpus, label_fields)
        if from_scratch:
            pages = train.load_html_pages(html) if html else []
            training_sets = TrainingSets(
                examples, read_examples(prose), read_examples(kinds), pages
            )
            model_bytes = train.train_from_scratch(
                training_sets, print_progress, find_detector(base), only
            )
        else:
            base_detector = find_detector(base)
            examples = train.extract_main_content(examples, base_detector, text_format or "auto")
            model_bytes = train.adapt_detector(base_detector, examples, print_progress)
        detector = deserialize_detector(model_bytes)
        (staging_directory / out.name).write_bytes(model_bytes)

    metadata = detector.metadata
    unusable_count = corpus.stats.record_count - corpus.stats.document_count
    if as_json:
        pin = {"path": str(out), "content_hash": detector.content_hash}
        print_json({**pin, **metadata.model_dump(), "unusable_records": unusable_count})
        return
    print_line(
        f"Fitted on {metadata.labelled_documents:,} labelled and {metadata.unlabelled_documents:,} "
        f"unlabelled documents, leaving out {unusable_count:,} unusable records. To use it in "
        "a policy:"
    )
    print_line()
    print_line("detector:")
    print_line(f"  path: {json.dumps(str(out), ensure_ascii=False)}")
    print_line(f"  content_hash: {detector.content_hash}")
