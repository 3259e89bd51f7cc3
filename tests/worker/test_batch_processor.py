import json

from stream_gate import Gate
from stream_gate.topics.names import Topics
from tests.support.simulation import Simulation


def test_tombstones_and_documents_are_routed_in_input_order():
    values = [None, b'{"text": "First."}', None, None, b'{"text": "Second."}']
    gate = Simulation(Gate(), Topics())
    for number, value in enumerate(values):
        gate.produce_input(b"%d" % number, value)
    gate.run_until_idle()
    assert [
        (output.key, output.value and json.loads(output.value)["text"])
        for output in gate.read_topic("docs.reject")
    ] == [(b"0", None), (b"1", "First."), (b"2", None), (b"3", None), (b"4", "Second.")]
    assert gate.metrics.registry.get_sample_value("stream_gate_tombstones_total") == 3


def test_a_legacy_record_without_a_timestamp_is_routed_and_counted():
    """Brokers before Kafka 4 may store format v0 records, whose timestamp is None in aiokafka."""
    gate = Simulation(Gate(), Topics())
    gate.produce_input(b"a", b'{"text": "Short."}')
    gate.logs["docs.raw", 0][0].timestamp = None
    gate.run_until_idle()

    assert len(gate.read_topic("docs.reject")) == 1
    get_sample_value = gate.metrics.registry.get_sample_value
    assert get_sample_value("stream_gate_documents_total", {"action": "reject"}) == 1
    assert get_sample_value("stream_gate_latency_seconds_count") == 0
