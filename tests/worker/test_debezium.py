"""End-to-end test from PostgreSQL, through Debezium on Kafka Connect, to the index topic."""

import json

from tests.support.postgres import run_debezium, run_postgres
from tests.support.records import PROSE, SENTENCES
from tests.support.worker import WorkerProcess, get_output_topics

# Over 2 KB and uncompressed, so that PostgreSQL stores it out of line (TOAST).
LARGE_TEXT = f"{PROSE}\n\n{' '.join(reversed(SENTENCES))}\n\n{' '.join(sorted(SENTENCES))}"
CREATE_TABLE_SQL = """
    CREATE TABLE articles (id int PRIMARY KEY, title text NOT NULL, body text);
    ALTER TABLE articles ALTER body SET STORAGE EXTERNAL;
    INSERT INTO articles VALUES (1, 'From the snapshot', $${}$$)
"""


def test_the_index_topic_mirrors_the_table(kafka, prefix, tmp_path):
    input_topic, index_topic = f"{prefix}.raw", f"{prefix}.index"
    kafka.create_topic(input_topic)
    (tmp_path / "policy.yaml").write_text("penalties: {detector: 0}")
    options = ["--format=debezium", "--text-field=body", "--index-topic", index_topic]
    with (
        WorkerProcess(
            kafka.address, prefix, *options, "--policy", tmp_path / "policy.yaml"
        ) as worker,
        run_postgres() as database,
    ):

        def read_indexed_texts(change_count):
            def has_all_changes():
                source_offsets = (
                    message.headers["stream-gate-source-offset"]
                    for message in kafka.read(*get_output_topics(prefix))
                )
                return len(set(source_offsets)) == change_count

            worker.wait_for_condition(has_all_changes, f"{change_count} changes")
            latest_messages = {
                json.loads(message.key)["payload"]["id"]: message
                for message in kafka.read(index_topic)
            }
            return {
                row_id: message.json["payload"]["after"]["body"]
                for row_id, message in latest_messages.items()
                if message.value
            }

        database.execute(CREATE_TABLE_SQL.format(PROSE))
        with run_debezium(database, kafka.address, input_topic, tmp_path):
            worker.wait_for_readiness()
            database.execute(f"INSERT INTO articles VALUES (2, 'Large', $${LARGE_TEXT}$$)")
            assert read_indexed_texts(2) == {1: PROSE, 2: LARGE_TEXT}

            database.execute("UPDATE articles SET body = 'Again. ' || body WHERE id = 1")
            database.execute("UPDATE articles SET title = 'Only the title' WHERE id = 2")
            assert read_indexed_texts(4) == {1: f"Again. {PROSE}", 2: LARGE_TEXT}
            assert kafka.read(index_topic)[-1].json["payload"]["after"]["title"] == "Only the title"

            database.execute("DELETE FROM articles WHERE id = 2")
            assert read_indexed_texts(5) == {1: f"Again. {PROSE}"}

            database.execute("UPDATE articles SET body = NULL")
            assert read_indexed_texts(6) == {}
