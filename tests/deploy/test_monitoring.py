"""Runs every dashboard query on a real Prometheus.

It scrapes a worker under load and the review server.
"""

import json
import math
import random
import re
import shutil
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

from stream_gate import Gate
from tests.deploy.chart import ALERTS, DASHBOARD, ROOT
from tests.support.commands import run_cli
from tests.support.corpora import SENTENCES, SOURCES, generate_crawl
from tests.support.kafka_client import Message
from tests.support.programs import require_programs, run_program, run_server_with_options
from tests.support.review import ReviewProcess
from tests.support.sensitive import generate_card_number
from tests.support.server_utils import find_free_port, open_url, wait_until
from tests.support.worker import ACTIONS, WorkerProcess, get_output_topics

DASHBOARD_JSON = json.loads(DASHBOARD.read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD_JSON["panels"] if "targets" in panel}
VARIABLES = {"$namespace": ".*", "$job": "stream-gate", "$__rate_interval": "10m"}
RECORDS, RECORD_AGE_SECONDS = generate_crawl(300, seed=2), 100
CARD = generate_card_number(random.Random(0)).value
RECORDS[0]["text"] += f" We paid with {CARD}."


class PrometheusServer:
    def __init__(self, stack, directory, *targets):
        config = yaml.safe_load((ROOT / "docker/prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(ALERTS)]
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{target.port}" for target in targets]}]
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        self._address = f"127.0.0.1:{find_free_port()}"
        options = {"config.file": "prometheus.yml", "storage.tsdb.path": "data"}
        options["web.listen-address"] = self._address
        self._check_alive = stack.enter_context(
            run_server_with_options("prometheus", options, directory)
        )

    def query_api(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}"
        with open_url(url, timeout=60) as response:
            return json.load(response)["data"]

    def wait_for_query_result(self, query):
        def try_query():
            try:
                return self._check_alive() and self.query_api("query", query=query)["result"]
            except OSError:
                return False

        return wait_until(try_query, query)

    def query_panel(self, title, query_time):
        """Return the values of the panel `title` at `query_time`, keyed by Grafana legend."""
        values = {}
        for target in PANELS[title]["targets"]:
            query = re.sub(r"\$[a-z_]+", lambda match: VARIABLES[match[0]], target["expr"])
            for series in self.query_api("query", query=query, time=query_time)["result"]:
                legend = re.sub("{{(.*?)}}", r"{\1}", target["legendFormat"])
                labels = defaultdict(str, series["metric"])
                values[legend.format_map(labels)] = float(series["value"][1])
        return values


@pytest.fixture(scope="module")
def monitored_stack(kafka, approved_policy, tmp_path_factory):
    """A worker, a review server and Prometheus, after ten rounds of the same records.

    Identical rounds make every ratio independent of scrape timing.
    """
    require_programs("prometheus", "promtool")
    directory, prefix = tmp_path_factory.mktemp("monitoring"), "monitored"
    policy_path, shadow_path = shutil.copy(approved_policy, directory), directory / "shadow.yaml"
    shadow_path.write_text("gates: {too_short: {min_word_count: 5000}}")
    kafka.create_topic(f"{prefix}.raw", 2)

    def produce_records():
        timestamp_ms = int((time.time() - RECORD_AGE_SECONDS) * 1000)
        messages = [Message(record, record["doc_id"], timestamp=timestamp_ms) for record in RECORDS]
        return kafka.produce(f"{prefix}.raw", messages)

    first_messages = produce_records()
    review_options = [
        "--broker",
        kafka.address,
        "--output-prefix",
        prefix,
        "--cache-dir",
        directory / "cache",
    ]
    with ExitStack() as stack:
        options = ["--policy", policy_path, "--shadow-policy", shadow_path, "--log-level", "debug"]
        worker = stack.enter_context(WorkerProcess(kafka.address, prefix, *options))
        review = stack.enter_context(ReviewProcess(*review_options))
        # Start all series at the same time, so that rates are comparable.
        worker.wait_for_delivery(len(RECORDS))
        prometheus = PrometheusServer(stack, directory, worker, review)
        prometheus.wait_for_query_result(f"sum(stream_gate_documents_total) == {len(RECORDS)}")
        verdicts = [
            message.json["stream_gate"]
            for message in kafka.read(*get_output_topics(prefix), min_count=300)
        ]
        action_counts = Counter(verdict["action"] for verdict in verdicts)
        prometheus.wait_for_query_result(
            f"stream_gate_review_queue_depth == {action_counts['quarantine']}"
        )

        for _ in range(9):
            produce_records()
        shadow_path.write_text("no policy")
        prometheus.wait_for_query_result(f"sum(stream_gate_documents_total) == {10 * len(RECORDS)}")
        superseded_series = 'stream_gate_review_decisions_total{outcome="superseded"}'
        prometheus.wait_for_query_result(
            f"{superseded_series} == {9 * action_counts['quarantine']}"
        )
        # Release after the last round, or the worker would reapply the decision in each later
        # round.
        released_doc_id = next(
            verdict["doc_id"] for verdict in verdicts if verdict["action"] == "quarantine"
        )
        run_cli("review", "release", released_doc_id, *review_options)
        prometheus.wait_for_query_result(
            f"stream_gate_review_queue_depth == {action_counts['quarantine'] - 1}"
        )
        prometheus.wait_for_query_result("sum(stream_gate_policy_reload_failing) == 1")
        query_time = prometheus.wait_for_query_result("sum(stream_gate_consumer_lag) == 0")[0][
            "value"
        ][0]
        yield SimpleNamespace(
            prometheus=prometheus,
            worker=worker,
            review=review,
            query_time=query_time,
            verdicts=verdicts,
            action_counts=action_counts,
            gate=Gate(policy_path, purpose="stream"),
            record_sizes={message.json["doc_id"]: len(message.value) for message in first_messages},
        )


def normalize_to_fractions(values):
    return {name: value / sum(values.values()) for name, value in values.items()}


def approximate(expected):
    return pytest.approx(expected, abs=0.03)


def test_every_panel_has_the_expected_values(monitored_stack):
    panel_values = {
        title: monitored_stack.prometheus.query_panel(title, monitored_stack.query_time)
        for title in PANELS
    }
    assert all(panel_values.values()), [
        title for title, values in panel_values.items() if not values
    ]
    assert all(
        math.isfinite(value) for values in panel_values.values() for value in values.values()
    )
    check_throughput_panels(panel_values.pop, monitored_stack)
    check_verdict_panels(panel_values.pop, monitored_stack)
    quarantined_count = monitored_stack.action_counts["quarantine"]
    assert panel_values.pop("Quarantined documents") == {"held": quarantined_count - 1}
    assert 0 < panel_values.pop("Oldest quarantined document")["age"] < 600
    decisions = panel_values.pop("Decisions per hour")
    assert 1 <= decisions.pop("released") < 2
    assert 9 * quarantined_count <= decisions.pop("superseded") < 18 * quarantined_count
    assert not any(decisions.values())
    assert panel_values.pop("Documents in the duplicate index") == {"remembered": 0, "capacity": 0}
    assert panel_values.pop("Reapplied, judged again and unchecked")["unchecked"] == 0
    verdicts = monitored_stack.verdicts
    word_count = sum(verdict.get("removed", {}).get("site_boilerplate", 0) for verdict in verdicts)
    assert word_count
    assert panel_values.pop("Removed by cleaning")["site_boilerplate"] == pytest.approx(
        word_count / len(verdicts), rel=0.03
    )
    check_state_panels(panel_values.pop, monitored_stack)
    assert not panel_values, "these panels have no check"


def check_state_panels(pop_panel, monitored_stack):
    kept_count = sum(monitored_stack.action_counts[action] for action in ("pass", "flag"))
    # The worker may have applied the release.
    assert sum(pop_panel("Indexed documents, by policy").values()) - kept_count in (0, 1)
    assert list(pop_panel("State rows by worker").values()) == [len(RECORDS)]
    assert pop_panel("Removed without a new version") == {"fields_changed": 0, "expired": 0}
    assert set(pop_panel("Order and identity").values()) == {0}


def check_throughput_panels(pop_panel, monitored_stack):
    assert pop_panel("Ready workers") == {"": 1}
    for title in ("Stalled workers", "Backlog", "Time to clear the backlog", "Offsets lost"):
        assert pop_panel(title) == {"": 0}
    assert pop_panel("Backlog by partition") == {
        f"monitored.{topic} {partition}": 0
        for topic in ("raw", "repartition")
        for partition in (0, 1)
    }
    assert not any(pop_panel("Delivery failures").values())
    # Prometheus extrapolates a rate slightly beyond its samples.
    assert pop_panel("Documents per second")[""] * 600 == pytest.approx(3000, rel=0.35)
    bytes_by_action = dict.fromkeys(ACTIONS, 0)
    for verdict in monitored_stack.verdicts:
        bytes_by_action[verdict["action"]] += monitored_stack.record_sizes[verdict["doc_id"]]
    assert normalize_to_fractions(pop_panel("Throughput")) == approximate(
        normalize_to_fractions(bytes_by_action)
    )
    assert monitored_stack.worker.get_metric_value("document_bytes_total") == 10 * sum(
        bytes_by_action.values()
    )
    latency = pop_panel("End-to-end latency")
    assert 60 < latency["p50"] <= latency["p99"] <= 300
    stage_times = pop_panel("Time per document, by stage")
    assert stage_times.keys() == {
        *monitored_stack.gate.pipeline.judge.stage_seconds,
        "parse",
        "look_up",
        "route",
        "shadow_and_drift",
    }
    assert min(stage_times.values()) > 0
    instance = f"127.0.0.1:{monitored_stack.worker.port}"
    assert 0 < pop_panel("CPU cores by worker")[instance] < 2
    assert (
        50
        < pop_panel("Memory by worker")[instance] / 1e6
        <= monitored_stack.worker.get_peak_megabytes() * 1.05
    )


def check_verdict_panels(pop_panel, monitored_stack):
    assert pop_panel("Running policy") == {f"approved {monitored_stack.gate.digest[7:19]}": 1}
    assert pop_panel("Policy files that fail to load") == {"": 1}
    assert pop_panel("Drifting signals") == {"": 0}
    drift = pop_panel("Drift")
    assert {"keep_rate", "numbers_ratio"} <= drift.keys()
    assert 0 < max(drift.values()) < 1

    live_fractions = normalize_to_fractions(
        {action: monitored_stack.action_counts[action] for action in ACTIONS}
    )
    profile_fractions = {
        f"{action} (profile)": action_fraction
        for action, action_fraction in monitored_stack.gate.policy.reference.action_shares.items()
    }
    assert pop_panel("Actions, live and in the profile") == approximate(
        live_fractions | profile_fractions
    )
    assert pop_panel("Shadow disagreement") == approximate({"": 1 - live_fractions["reject"]})
    transitions = {
        f"{action} → reject": fraction for action, fraction in live_fractions.items() if fraction
    }
    assert normalize_to_fractions(pop_panel("Shadow policy")) == approximate(transitions)

    code_counts = Counter(
        code
        for verdict in monitored_stack.verdicts
        for code in {issue["code"] for issue in verdict["issues"]}
    )
    assert pop_panel("Issues") == approximate(
        {code: count / 300 for code, count in code_counts.items()}
    )
    sensitive_counts = pop_panel("Sensitive data")
    assert 5 < sensitive_counts.pop("card") < 20
    assert sensitive_counts == {"secret": 0, "ssn": 0}
    buckets = {float(le): count for le, count in pop_panel("Quality score").items()}
    for bound, count in buckets.items():
        expected_count = sum(
            verdict["quality_score"] <= bound for verdict in monitored_stack.verdicts
        )
        assert count / buckets[math.inf] == pytest.approx(expected_count / 300, abs=0.1)
    kept_doc_ids = {
        verdict["doc_id"]
        for verdict in monitored_stack.verdicts
        if verdict["action"] in ("pass", "flag")
    }
    stopped_by_source = {
        source: [
            record["doc_id"] not in kept_doc_ids for record in RECORDS if record["source"] == source
        ]
        for source in SOURCES
    }
    assert pop_panel("Stopped, by source") == approximate(
        {
            source: sum(is_stopped) / len(is_stopped)
            for source, is_stopped in stopped_by_source.items()
        }
    )


def test_job_variable_query_returns_the_job(monitored_stack):
    (query,) = (
        variable["query"]
        for variable in DASHBOARD_JSON["templating"]["list"]
        if variable["name"] == "job"
    )
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", query).groups()
    assert monitored_stack.prometheus.query_api(f"label/{label}/values", **{"match[]": metric}) == [
        "stream-gate"
    ]


def test_only_the_reload_failed_alert_is_pending(monitored_stack):
    monitored_stack.prometheus.wait_for_query_result('ALERTS{alertname="StreamGateReloadFailed"}')
    (group,) = monitored_stack.prometheus.query_api("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert [rule["name"] for rule in group["rules"] if rule["alerts"]] == ["StreamGateReloadFailed"]


def test_metrics_follow_the_conventions_and_are_documented(monitored_stack):
    pages = [
        server.get("/metrics")[1] for server in (monitored_stack.worker, monitored_stack.review)
    ]
    for page in pages:
        assert run_program("promtool", "check", "metrics", input=page) == ""
    exported_names = set(re.findall(r"^# TYPE stream_gate_(\w+)", "".join(pages), re.MULTILINE))
    documentation = (ROOT / "docs/monitoring.md").read_text()
    assert not [name for name in exported_names if not re.search(f"`{name}[`{{]", documentation)]
    referenced_names = re.findall(r"stream_gate_(\w+)", ALERTS.read_text() + DASHBOARD.read_text())
    assert {name.removesuffix("_bucket") for name in referenced_names} <= exported_names


def test_no_text_is_in_logs_or_metrics(monitored_stack):
    logs_and_metrics = (
        monitored_stack.worker.log
        + monitored_stack.review.log
        + monitored_stack.worker.get("/metrics")[1]
    )
    assert "The active policy is" in logs_and_metrics
    assert CARD not in logs_and_metrics
    assert not [line for line in SENTENCES["en"].splitlines() if line[:30] in logs_and_metrics]
