"""Checks with `promtool test rules` that each alert fires at the expected minute, not earlier."""

import re
from typing import NamedTuple

import pytest
import yaml

from tests.deploy.chart import ALERTS, ROOT
from tests.support.programs import run_program

RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
JOB = {"job": "stream-gate"}


class AlertCase(NamedTuple):
    """A test case.

    `series` have one sample per minute, in promtool's notation. A `firing_minute` of None means
    that the alert never fires.
    """

    series: dict
    firing_minute: int | None = None
    labels: dict | None = None
    value: str | None = None


def make_traffic_series(pass_samples, reject_samples):
    return {
        'documents_total{action="pass"}': pass_samples,
        'documents_total{action="reject"}': reject_samples,
        'profile_action_share{action="reject"}': "0.3x120",
    }


CASES = {
    "Down": [
        AlertCase({"ready": "1x9 0x30"}, 15),
        AlertCase({"ready": "1x9 stale"}, 15),
        AlertCase({'ready{instance="a"}': "0x120", 'ready{instance="b"}': "1x120"}),
    ],
    "Stalled": [
        AlertCase({"stalled": "0x9 1 stale 0 0 1 stale 0 0 0 0 0 1 stale 0 0 1"}, 25),
        AlertCase({"stalled": "0x9 1 0x110"}),
    ],
    "DeliveryFailing": [
        AlertCase({"delivery_failures_total": "0x9 1+1x30"}, 25),
        AlertCase({"delivery_failures_total": "0x9 3x110"}),
    ],
    "LagGrowing": [
        AlertCase({"consumer_lag": "0x19 10000+10000x40"}, 35, value="135k"),
        AlertCase({"consumer_lag": "0x19 1000000-9000x100"}),
        AlertCase(
            {
                'consumer_lag{instance="a"}': "50000x30 stale",
                'consumer_lag{instance="b"}': "_x31 50000x90",
            }
        ),
    ],
    "OffsetsLost": [
        AlertCase({'offsets_lost_total{topic="raw"}': "_x10 7x30"}, 10, {"topic": "raw"}),
        AlertCase({'offsets_lost_total{topic="raw"}': "7x89 9x30"}, 90, {"topic": "raw"}),
    ],
    "InputUnusable": [
        AlertCase(
            {"unusable_documents_total": "0x19 600x30", "documents_total": "0x19 800x30"},
            22,
            value="75%",
        ),
        AlertCase({"unusable_documents_total": "0+100x120", "documents_total": "0+300x120"}),
        AlertCase({"unusable_documents_total": "0+1x120", "documents_total": "0+1x120"}),
    ],
    "TopicRecreated": [
        AlertCase({'topics_recreated_total{topic="raw"}': "_x10 1x30"}, 10, {"topic": "raw"}),
        AlertCase({'topics_recreated_total{topic="raw"}': "1x89 2x30"}, 90, {"topic": "raw"}),
    ],
    "SharedKeys": [
        AlertCase({"shared_keys_total": "0x9 3x30"}, 10),
        AlertCase({"shared_keys_total": "_x10 29x30"}, 10),
        AlertCase({"shared_keys_total": "0x120"}),
    ],
    "KeyCollision": [
        AlertCase({"key_collisions_total": "0x9 3x30"}, 10),
        AlertCase({"key_collisions_total": "0x120"}),
    ],
    "IndexRemovals": [
        AlertCase(
            {
                'index_removals_total{reason="expired"}': "0x9 500x30",
                "indexed_documents": "1000x40",
            },
            10,
            {"reason": "expired"},
        ),
        AlertCase(
            {
                'index_removals_total{reason="expired"}': "0x9 500x110",
                "indexed_documents": "1000000x120",
            }
        ),
        AlertCase(
            {'index_removals_total{reason="expired"}': "0x9 50x110", "indexed_documents": "10x120"}
        ),
    ],
    "StateDamaged": [AlertCase({"state_damaged_total": "_x10 1x30"}, 10)],
    "PurgeFailing": [AlertCase({"purge_failing": "0x9 1x20"}, 25)],
    "DecisionsUnreadable": [AlertCase({"decisions_unreadable": "0x9 1x20"}, 25)],
    "DuplicatesFull": [
        AlertCase({"duplicates_remembered": "50x9 100x30", "duplicates_capacity": "100x40"}, 15),
        AlertCase({"duplicates_remembered": "90x120", "duplicates_capacity": "100x120"}),
        AlertCase({"duplicates_remembered": "0x120", "duplicates_capacity": "0x120"}),
    ],
    "RejectRateOffProfile": [
        AlertCase(make_traffic_series("0+100x60", "0+900x60"), 16, value="60%"),
        AlertCase(make_traffic_series("0+1000x60", "0x60"), 16, value="30%"),
        AlertCase(make_traffic_series("0+650x120", "0+350x120")),
        AlertCase(make_traffic_series("0x120", "0+1x120")),
    ],
    "Drift": [
        AlertCase(
            {'drift_distance{signal="s"}': "0.1x9 0.3x50", 'drift_limit{signal="s"}': "0.2x60"},
            40,
            {"signal": "s"},
        ),
        AlertCase({"drift_distance": "0.3x20 0.1x100", "drift_limit": "0.2x120"}),
    ],
    "UnapprovedPolicy": [
        AlertCase(
            {'policy_info{role="active",status="unapproved"}': "1x9"}, 5, {"status": "unapproved"}
        ),
        AlertCase(
            {
                'policy_info{role="active",status="approved"}': "1x120",
                'policy_info{role="shadow",status="unapproved"}': "1x120",
            }
        ),
    ],
    "ReloadFailed": [
        AlertCase({'policy_reload_failing{role="active"}': "0x9 1x9"}, 15, {"role": "active"})
    ],
    "QuarantineAgeing": [
        AlertCase({"review_oldest_age_seconds": "258660+60x40"}, 25, value="3d 0h 16m 0s")
    ],
    "QuarantineExpires": [AlertCase({"review_quarantine_expires": "0x9 1x20"}, 25)],
}


def build_promtool_test(alert, case):
    rule, labels = RULES[alert], case.labels or {}
    summary = re.sub(
        r"{{ \$(?:labels\.(\w+)|value.*?) }}",
        lambda match: labels[match[1]] if match[1] else case.value,
        rule["annotations"]["summary"] if case.firing_minute else "",
    )
    firing_alert = {
        "exp_labels": {**JOB, **rule["labels"], **labels},
        "exp_annotations": {**rule["annotations"], "summary": summary},
    }
    expected = (
        {case.firing_minute - 1: [], case.firing_minute: [firing_alert]}
        if case.firing_minute
        else dict.fromkeys(range(120), ())
    )
    return {
        "interval": "1m",
        "input_series": [
            {"series": format_scraped_series(name), "values": values}
            for name, values in case.series.items()
        ],
        "alert_rule_test": [
            {"eval_time": f"{minute}m", "alertname": alert, "exp_alerts": list(alerts)}
            for minute, alerts in expected.items()
        ],
    }


def format_scraped_series(series):
    name, _, labels = series.partition("{")
    return f'stream_gate_{name}{{job="stream-gate",{labels or "}"}'


@pytest.mark.parametrize("alert", RULES)
def test_alert_fires_at_the_expected_minute(alert, tmp_path):
    cases = CASES[alert.removeprefix("StreamGate")]
    assert any(case.firing_minute for case in cases)
    tests = {
        "rule_files": [str(ALERTS)],
        "tests": [build_promtool_test(alert, case) for case in cases],
    }
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
    assert "SUCCESS" in run_program("promtool", "test", "rules", tmp_path / "tests.yaml")


def test_each_alert_links_to_its_own_runbook_entry():
    assert re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == list(
        RULES
    )
    for alert, rule in RULES.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{alert.lower()}"
