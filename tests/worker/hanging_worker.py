"""`stream-gate` with an injected fault in the pipeline.

It blocks on the document with the id `hang`.
"""

import threading

from stream_gate.cli import main
from stream_gate.pipeline.pipeline import Pipeline

_original_run = Pipeline.run


def _run_or_hang(pipeline, records):
    if "hang" in records.documents.ids:
        threading.Event().wait()
    return _original_run(pipeline, records)


if __name__ == "__main__":
    Pipeline.run = _run_or_hang
    main()
