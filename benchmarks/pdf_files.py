"""Measures the share of real PDFs that the gate keeps, and its CPU time relative to the parser's.

    python -m benchmarks.pdf_files DIRECTORY

The gate's time covers everything in its own process: reading each file, the exchange with the
parser, decoding, judging and encoding. The parser's time is that of its subprocess.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import psutil
import yaml

from benchmarks.common import print_table
from stream_gate import Gate, QualityPolicy
from stream_gate.corpus.corpus import Corpus

COMPANY_POLICY_PATH = Path(__file__).parents[1] / "policies/company.yaml"


def list_text_rows(records):
    return [row for row, text in enumerate(records.documents.texts) if text and not text.isspace()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="it is searched for *.pdf and *.pdf.gz")
    paths = sorted(parser.parse_args().directory.rglob("*.pdf*"))
    company_settings = yaml.safe_load(COMPANY_POLICY_PATH.read_text())
    company_settings["gates"]["sensitive_data"] = {"redact": True, "action": "flag"}
    gates = {
        "The defaults, with any language": Gate(QualityPolicy().with_languages("any")),
        "policies/company.yaml": Gate(COMPANY_POLICY_PATH),
        "The same, with redaction": Gate(QualityPolicy.model_validate(company_settings)),
    }
    start = time.process_time()
    batches = list(Corpus.from_files(paths).iter_records())
    read_seconds = time.process_time() - start
    parser_seconds = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    document_count = sum(len(list_text_rows(records)) for records in batches)
    rows = []
    for name, gate in gates.items():
        gate.warm()
        gate.pipeline.run(batches[0])
        stopped, start = [], time.process_time()
        for records in batches:
            batch = gate.pipeline.run(records)
            batch.encode_records()
            verdicts = map(batch.verdicts.__getitem__, list_text_rows(records))
            stopped += [verdict for verdict in verdicts if not verdict.action.kept]
        gate_seconds = read_seconds + time.process_time() - start
        codes = Counter(code for verdict in stopped for code in verdict.codes)
        kept_fraction = 1 - len(stopped) / document_count
        rows.append(
            [name, f"{kept_fraction:.1%}", dict(codes), f"{gate_seconds / parser_seconds:.1%}"]
        )
        for verdict in stopped:
            print(name, verdict.doc_id, [issue.message for issue in verdict.issues])
    print(f"Reading took {read_seconds:.1f} s, and parsing took {parser_seconds:.1f} s.")
    title = f"{document_count} PDFs with text, of {sum(map(len, batches))}"
    print_table([title, "Kept", "Stopped by", "Gate's time / parser's time"], rows)


if __name__ == "__main__":
    main()
