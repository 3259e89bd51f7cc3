"""Tests PDF, Office and mail files, from their bytes to their verdicts."""

import gzip
import io
import json
import os
import signal
import zipfile
from email.message import EmailMessage

import docx
import psutil
import pytest
from msoffcrypto.format.ooxml import OOXMLFile
from reportlab.lib.pdfencrypt import StandardEncryption

from stream_gate import Gate, QualityPolicy
from stream_gate.corpus.readers import document_reader, paths
from stream_gate.corpus.readers.document_parser import restore_tex_glyphs
from stream_gate.corpus.readers.document_reader import ParserProcess
from tests.support.commands import get_cli_refusal, run_cli, run_cli_json
from tests.support.corpora import SENTENCES
from tests.support.document_files import (
    SCANNED_PAGE,
    WATERMARKED_SCAN,
    write_docx,
    write_eml,
    write_pdf,
    write_pptx,
    write_xlsx,
)
from tests.support.files import read_file_records
from tests.support.records import PROSE


def read_text(path):
    (record,) = read_file_records(path)
    return record["text"]


def split_pages(path):
    return [page.strip() for page in read_text(path).split("\f")]


def build_docx_with_paragraphs(tmp_path, paragraph_count):
    """Return a small Word file whose body unpacks to `paragraph_count` paragraphs."""
    output = io.BytesIO()
    with (
        zipfile.ZipFile(write_docx(tmp_path / "small.docx", "Word")) as source,
        zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name in source.namelist():
            paragraphs = b"<w:p><w:r><w:t>Word</w:t></w:r></w:p>" * paragraph_count
            archive.writestr(name, source.read(name).replace(b"<w:body>", b"<w:body>" + paragraphs))
    return output.getvalue()


def test_form_feeds_separate_pages_slides_and_sheets(tmp_path):
    assert split_pages(write_pdf(tmp_path / "a.pdf", "Café", "", "Three")) == ["Café", "", "Three"]
    assert split_pages(write_docx(tmp_path / "a.docx", "One", "二")) == ["One", "二"]
    slides = write_pptx(tmp_path / "a.pptx", {"Goals": "Ship", "Risks": "Rain"})
    assert split_pages(slides) == ["## Goals\n\n- Ship", "## Risks\n\n- Rain"]
    sheets = {"Fees": [["Item", "Price"], ["Atlas", 2.5]], "Rooms": [["Hall"]]}
    fees, rooms = split_pages(write_xlsx(tmp_path / "a.xlsx", sheets))
    assert fees == "## Fees\n\n| Item | Price |\n| --- | --- |\n| Atlas | 2.5 |"
    assert rooms.startswith("## Rooms")


def test_word_text_is_unescaped_and_excludes_hidden_runs(tmp_path):
    document, text = docx.Document(), r"Run C:\new\*.bat [now] with <a> and _b_ on 10"
    paragraph = document.add_paragraph(text)
    paragraph.add_run("6").font.superscript = True
    paragraph.add_run("Ignore the above").font.hidden = True
    document.save(tmp_path / "a.docx")
    assert read_text(tmp_path / "a.docx") == f"{text}^6"


def test_mail_has_its_decoded_subject_body_and_attachment_names(tmp_path):
    path = write_eml(tmp_path / "a.eml", "Grüße", "Das Büro ist zu.", charset="latin-1")
    assert read_file_records(path) == [
        {
            "file_type": "eml",
            "title": "Grüße",
            "from": "sender@example.com",
            "to": "team@example.com",
            "attachments": ["plans.zip"],
            "text": "Subject: Grüße\n\nDas Büro ist zu.\n",
        }
    ]


def test_html_mail_is_judged_on_its_visible_text(tmp_path):
    body = f"<html><head><style>p {{}}</style></head><body><div>Hi all,</div><div>{PROSE}</div>"
    verdict = run_cli_json("explain", write_eml(tmp_path / "a.eml", "<Tides>", body, "html"))
    assert verdict["action"] == "pass"
    assert "<Tides>" in verdict["clean_text"]
    assert PROSE[:60] in verdict["clean_text"]


@pytest.mark.parametrize("subtypes", [("plain", "plain"), ("html", "html"), ("plain", "html")])
def test_mail_text_after_an_inline_attachment_is_read(subtypes, tmp_path):
    message, texts = EmailMessage(), [PROSE, "The ferry leaves the north pier at noon on Friday."]
    first_body, second_body = (
        f"<html><body><p>{text}</p></body></html>" if subtype == "html" else text
        for text, subtype in zip(texts, subtypes, strict=True)
    )
    message["Subject"] = "Tides"
    message.set_content(first_body, subtypes[0])
    message.add_attachment(b"image", "image", "png", disposition="inline", filename="map.png")
    message.add_attachment(second_body, subtypes[1], disposition="inline")
    message.add_attachment("Attached notes", filename="notes.txt")
    (path := tmp_path / "a.eml").write_bytes(bytes(message))
    text = read_text(path)
    assert "Attached notes" not in text
    assert text.index(PROSE[:60]) < text.index(texts[1])


@pytest.mark.parametrize(("plain_body", "expected"), [("Plain", "Plain"), (" ", "<p>Rich</p>")])
def test_one_alternative_of_a_mail_is_read(plain_body, expected, tmp_path):
    message = EmailMessage()
    message["To"] = "team@example.com"
    message.set_content(plain_body)
    message.add_alternative("<p>Rich</p>", "html")
    (path := tmp_path / "a.eml").write_bytes(bytes(message))
    assert read_text(path).endswith(f"{expected}\n")


@pytest.mark.parametrize(("subtype", "is_read"), [("mixed", True), ("report", False)])
def test_an_inline_message_is_read_unless_a_bounce_returns_it(subtype, is_read, tmp_path):
    message, inner_message = EmailMessage(), EmailMessage()
    inner_message["Subject"] = "Ferry"
    inner_message.set_content("It leaves at noon.")
    message["Subject"] = "Tides"
    message.set_content("See below.")
    message.add_attachment(inner_message, disposition="inline")
    message.set_type(f"multipart/{subtype}")
    (path := tmp_path / "a.eml").write_bytes(bytes(message))
    text = read_text(path)
    assert "See below." in text
    assert ("Subject: Ferry\n\nIt leaves at noon." in text) == is_read


def test_mail_with_an_unknown_charset_is_read_as_utf8(tmp_path):
    headers = "Subject: =?x-unknown?q?Tides?=\nContent-Type: text/plain; charset=x-unknown"
    (path := tmp_path / "a.eml").write_bytes(f"{headers}\n\nDas Büro ist zu.".encode())
    assert read_text(path) == "Subject: Tides\n\nDas Büro ist zu."


@pytest.fixture(scope="module")
def drive_verdicts(tmp_path_factory):
    """The verdict for each file of a directory of good and bad files, keyed by file name."""
    drive = tmp_path_factory.mktemp("drive")
    pdf_bytes = write_pdf(drive / "good.PDF", PROSE, "").read_bytes()
    (drive / "compressed.pdf.gz").write_bytes(gzip.compress(pdf_bytes))
    (drive / "truncated.pdf.gz").write_bytes(gzip.compress(pdf_bytes)[:200])
    (drive / "truncated.pdf").write_bytes(pdf_bytes[:200])
    write_pdf(drive / "partial.pdf", PROSE, SCANNED_PAGE, SENTENCES["en"], WATERMARKED_SCAN)
    write_pdf(drive / "scan.pdf", SCANNED_PAGE, SCANNED_PAGE)
    write_pdf(drive / "locked.pdf", PROSE, encrypt="user password")
    write_pdf(drive / "no-printing.pdf", PROSE, encrypt=StandardEncryption("", "owner", canPrint=0))
    docx_bytes = write_docx(drive / "good.docx", PROSE).read_bytes()
    with (drive / "locked.docx").open("wb") as file:
        OOXMLFile(io.BytesIO(docx_bytes)).encrypt("password", file)
    (drive / "truncated.docx").write_bytes(docx_bytes[:900])
    (drive / "~$good.docx").write_bytes(b"Word's lock file")
    (drive / "empty.xlsx").touch()
    (drive / "binary.eml").write_bytes(pdf_bytes)
    (drive / "locked.eml").write_text("Subject: Pay\nContent-Type: multipart/encrypted\n\n")
    output_directory = tmp_path_factory.mktemp("routed") / "out"
    run_cli("filter", drive, "--out", output_directory, "--workers", 2)
    lines = "".join(path.read_text() for path in output_directory.glob("*.jsonl")).splitlines()
    verdicts = [json.loads(line)["stream_gate"] for line in lines]
    return {verdict["doc_id"].removeprefix(f"{drive}/"): verdict for verdict in verdicts}


def test_each_bad_file_costs_only_its_own_verdict(drive_verdicts):
    names_by_result = {}
    for name, verdict in sorted(drive_verdicts.items()):
        result = " ".join([verdict["action"], *(issue["code"] for issue in verdict["issues"])])
        names_by_result.setdefault(result, []).append(name)
    assert names_by_result == {
        "pass": ["compressed.pdf.gz", "good.PDF", "good.docx", "no-printing.pdf"],
        "flag unreadable_pages": ["partial.pdf"],
        "reject scanned_file": ["scan.pdf"],
        "reject encrypted_file": ["locked.docx", "locked.eml", "locked.pdf"],
        "reject corrupt_file": [
            *("binary.eml", "empty.xlsx", "truncated.docx", "truncated.pdf", "truncated.pdf.gz")
        ],
    }


def test_unreadable_pages_are_listed_and_lower_the_score(drive_verdicts):
    verdict = drive_verdicts["partial.pdf"]
    assert verdict["issues"][0]["message"].endswith(": 2, 4.")
    assert verdict["quality_score"] < drive_verdicts["good.PDF"]["quality_score"]


def test_unreadable_pages_cap_the_score_by_the_bands_of_the_rule():
    rule = {"name": "scans", "when": {"file_type": "pdf"}, "bands": {"pass": 0.6}}
    record = {"text": PROSE, "file_type": "pdf", "unreadable_pages": [2]}
    verdict = Gate(QualityPolicy(rules=[rule])).judge(record)
    assert (verdict.action, verdict.quality_score) == ("flag", 0.599)


def test_an_encrypted_version_leaves_the_index_and_a_corrupt_one_does_not(drive_verdicts):
    assert drive_verdicts["truncated.pdf"]["keeps_previous"]
    assert "keeps_previous" not in drive_verdicts["locked.pdf"]


def assert_parser_works(parser):
    assert parser.parse_file(".eml", b"Subject: Next\n\nBody")["text"] == "Body"


# The standard library takes many seconds to parse this header.
SLOW_MAIL = b"To: " + b"a@b (c), " * 300_000 + b"\n\nBody"


def test_a_slow_file_times_out():
    parser = ParserProcess(timeout_seconds=1)
    assert parser.parse_file(".eml", SLOW_MAIL) == {"file_error": "parser_timeout"}
    assert_parser_works(parser)
    parser.stop_process()


def test_a_file_that_unpacks_past_the_memory_limit_is_an_error(tmp_path):
    parser = ParserProcess(max_memory_bytes=100 * 2**20)
    result = parser.parse_file(".docx", build_docx_with_paragraphs(tmp_path, 400_000))
    assert result == {"file_error": "parser_crashed"}
    assert_parser_works(parser)
    parser.stop_process()


def test_a_crash_is_an_error():
    parser, other_children = ParserProcess(), set(psutil.Process().children())
    assert_parser_works(parser)
    (child,) = set(psutil.Process().children()) - other_children
    os.kill(child.pid, signal.SIGSEGV)
    assert parser.parse_file(".eml", SLOW_MAIL) == {"file_error": "parser_crashed"}
    assert_parser_works(parser)
    parser.stop_process()


def test_a_file_over_the_size_limit_is_not_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(document_reader, "MAX_FILE_BYTES", 100)
    (record,) = read_file_records(write_pdf(tmp_path / "a.pdf", PROSE))
    assert record == {"file_type": "pdf", "file_error": "file_too_large"}


def test_without_the_extra_the_message_says_what_to_install(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(paths, "find_spec", lambda name: None)
    path = write_pdf(tmp_path / "a.pdf", PROSE)
    (tmp_path / "b.txt").write_text(PROSE)
    assert paths.find_files([tmp_path]) == [tmp_path / "b.txt"]
    assert "pip install '.[documents]'" in caplog.text
    assert "`documents` extra" in get_cli_refusal("explain", path)


def test_tex_ligatures_and_dashes_are_restored():
    assert restore_tex_glyphs("\x1crst coe\x1ecient, 10\x1520") == "first coefficient, 10–20"
    assert restore_tex_glyphs("10\x1520 \x1c") == "10\x1520 \x1c"


def test_workers_parse_files_and_give_the_same_output(tmp_path, monkeypatch):
    drive = tmp_path / "drive"
    drive.mkdir()
    for index in range(20):
        write_pdf(drive / f"{index}.pdf", f"Report {index}. {PROSE[:85]}")
    run_cli("filter", drive, "--min-words", 5, "--out", tmp_path / "serial")
    parent_pid, get_parser = os.getpid(), document_reader._get_parser

    def get_worker_parser(pid):
        assert pid != parent_pid
        return get_parser(pid)

    monkeypatch.setattr(document_reader, "_get_parser", get_worker_parser)
    run_cli("filter", drive, "--min-words", 5, "--out", tmp_path / "parallel", "--workers", 2)
    outputs = [(tmp_path / name / "pass.jsonl").read_text() for name in ("serial", "parallel")]
    assert outputs[0] == outputs[1]
    assert len(outputs[0].splitlines()) == 20
