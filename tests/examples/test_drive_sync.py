"""Sends changes from files through Kafka and the gate to each vector store."""

import grp
import json
import os
import runpy
import struct
from pathlib import Path

import pytest
from click.testing import CliRunner
from file_access import get_file_acl

from tests.examples.test_indexer import embedding_model, run_indexer  # noqa: F401 (a fixture)
from tests.support.corpora import SENTENCES, write_jsonl
from tests.support.document_files import write_docx, write_pdf
from tests.support.postgres import PGVECTOR_BIN_DIRECTORY, run_postgres
from tests.support.programs import skip_or_fail_in_ci
from tests.support.records import PROSE
from tests.support.worker import WorkerProcess

ROOT = Path(__file__).parents[2]
PRODUCER = runpy.run_path(str(ROOT / "examples/producer.py"))["main"]
GROUP = f"group:{grp.getgrgid(os.getgid()).gr_name}"
LAST_PAGE = "Bicycles are parked in the basement, next to the boiler room."
TICKET = {"doc_id": "t1", "text": "The printer jams on thick paper.", "note": "\0", "cost": 1e999}


def run_producer(*arguments, status=0):
    result = CliRunner().invoke(PRODUCER, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def search_chunks(database, *conditions):
    """Return the file name or id, and the text, of each chunk that meets `conditions`."""
    options = [f"--where={condition}" for condition in conditions]
    output = run_indexer(database, "search", "where do I leave my bike?", "--count=99", *options)
    return [(Path(hit["doc_id"]).name, hit["text"]) for hit in map(json.loads, output.splitlines())]


def search_names(database, *conditions):
    return {name for name, _ in search_chunks(database, *conditions)}


@pytest.fixture
def postgres_url():
    with run_postgres(PGVECTOR_BIN_DIRECTORY) as server:
        if not server.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            skip_or_fail_in_ci("pgvector not found (.ci/run shows how to install)")
        yield f"postgresql://postgres@127.0.0.1:{server.port}"


def test_edits_deletions_and_access_rights_reach_both_stores(kafka, prefix, tmp_path, postgres_url):
    (drive := tmp_path / "drive").mkdir()
    drive.chmod(0o755)
    write_pdf(drive / "handbook.pdf", PROSE, SENTENCES["en"], PROSE.upper(), LAST_PAGE).chmod(0o644)
    for name in ("pay.docx", "old.docx"):
        write_docx(drive / name, PROSE).chmod(0o644)
    write_jsonl(drive / "tickets.jsonl", [TICKET | {"acl": "staff"}, TICKET | {"doc_id": "t2"}])
    databases, broker = (tmp_path / "index.db", postgres_url), ["--broker", kafka.address]
    producer_options = [*broker, "--topic", f"{prefix}.raw", "--state", tmp_path / "sent.json"]

    def update_indexes(record_count):
        kafka.read(f"{prefix}.index", min_count=record_count)
        for database in databases:
            run_indexer(database, "follow", *broker, "--topic", f"{prefix}.index", "--once")

    assert "Sent 5 records to" in run_producer(drive, *producer_options)
    gate_options = ["--policy", ROOT / "policies/company.yaml", "--index-topic", f"{prefix}.index"]
    with WorkerProcess(kafka.address, prefix, *gate_options):
        update_indexes(5)
        for database in databases:
            chunks = search_chunks(database, "file_type=pdf")
            assert len(chunks) > 1
            assert LAST_PAGE in chunks[0][1]
            assert search_names(database, "acl=everyone") == {
                "handbook.pdf",
                "pay.docx",
                "old.docx",
            }
            assert search_names(database, "acl=staff") == {"t1"}

        write_pdf(drive / "handbook.pdf", "Bicycles now go in the yard.")
        (drive / "pay.docx").chmod(0o640)
        (drive / "old.docx").unlink()
        write_jsonl(drive / "tickets.jsonl", [TICKET | {"acl": ["hr", "it"]}])
        assert "Sent 3 records and 2 deletions" in run_producer(drive, *producer_options)
        update_indexes(10)
    for database in databases:
        assert search_names(database) == {"handbook.pdf", "pay.docx", "t1"}
        assert search_chunks(database, "acl=everyone") == [
            ("handbook.pdf", "Bicycles now go in the yard.")
        ]
        assert search_names(database, "acl=staff") == set()
        assert search_names(database, f"acl={GROUP}", "acl=it") == {"pay.docx", "t1"}
        assert search_names(database, f"acl={GROUP}", "acl=it", "file_type=docx") == {"pay.docx"}

    (drive / "tickets.jsonl").write_text('{"doc_id": "t1", "te\n{"text": "No id."}')
    output = run_producer(drive, *producer_options)
    assert "Deleted nothing" in output
    assert "1 documents have no id" in output
    assert "Use another --state" in run_producer(drive / "pay.docx", *producer_options, status=1)


def test_a_private_directory_restricts_a_readable_file(tmp_path):
    (directory := tmp_path / "hr").mkdir()
    (path := directory / "pay.txt").touch()
    path.chmod(0o644)
    directory.chmod(0o755)
    assert get_file_acl(path, [directory]) == ["everyone"]
    directory.chmod(0o750)
    assert get_file_acl(path, [directory]) == [GROUP, f"user:{path.owner()}"]


def test_the_mask_of_an_extended_acl_does_not_admit_the_group(tmp_path):
    (path := tmp_path / "pay.txt").touch()
    # The tag, permissions and id of: user::rw-, user:4321:r--, group::---, mask::r--, other::---.
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(path, "system.posix_acl_access", acl)
    assert path.stat().st_mode & 0o777 == 0o640
    assert get_file_acl(path, []) == [f"user:{path.owner()}"]


def test_a_symlink_does_not_publish_a_file_from_a_private_directory(tmp_path):
    (drive := tmp_path / "drive").mkdir(0o755)
    (private_directory := tmp_path / "private").mkdir(0o700)
    (target := private_directory / "pay.txt").touch()
    target.chmod(0o644)
    (drive / "pay.txt").symlink_to(target)
    assert get_file_acl(drive / "pay.txt", [drive]) == [f"user:{target.owner()}"]
