"""Tests the chart's rendering and values validation, without a cluster."""

import json

import click
import pytest
import yaml

from stream_gate.cli.commands import review, serve
from stream_gate.pipeline.decoding.record_formats import RECORD_FORMATS
from tests.deploy.chart import (
    ALERTS,
    CHART,
    DASHBOARD,
    FULL_VALUES,
    MINIMAL_VALUES,
    render_chart,
    run_helm,
)


def get_pod_spec(resources, name="stream-gate"):
    return resources["Deployment", name]["spec"]["template"]["spec"]


def parse_container_options(pod, command):
    """Parse the container's arguments with the parser of the Click `command`."""
    parser = command.make_parser(click.Context(command))
    options, unparsed_arguments, _ = parser.parse_args(pod["containers"][0]["args"][1:])
    assert not unparsed_arguments
    return options


@pytest.mark.parametrize("values", [MINIMAL_VALUES, FULL_VALUES])
def test_lint(values):
    assert "0 chart(s) failed" in run_helm("lint", "--strict", CHART, "-f", values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("policy: {existingConfigMap: ''}", "The gate needs a policy"),
        ("policy: {existingConfigMap: '', content: 'approved: false'}", "is not approved"),
        ("policy: {existingConfigMap: '', content: policy.yaml}", "use --set-file"),
        ("policy: {content: 'approved: true'}", "not both"),
        ("policy: {allowUnvalidated: 'no'}", "allowUnvalidated"),
        ("image: {repository: ''}", "Set image.repository"),
        ("image: {repository: 'gate:1.0'}", "repository"),
        ("kafka: {brokers: []}", "Set kafka.brokers"),
        ("kafka: {brokers: [kafka]}", "brokers"),
        ("kafka: {sasl: {mechanism: GSSAPI}}", "mechanism"),
        ("kafka: {sasl: {mechanism: PLAIN, username: gate}}", "must be set together"),
        ("kafka: {sasl: {mechanism: PLAIN, existingSecret: user}}", "Set kafka.sasl.username"),
        ("kafka: {sasl: {password: hunter2}}", "password"),
        ("kafka: {tls: {enabled: false, caSecret: ca}}", "cannot be used with"),
        ("format: avro", "format"),
        ("gate: {textFormat: xml}", "textFormat"),
        ("schemaRegistry: {url: 'https://gate:hunter2@registry'}", "url"),
        ("schemaRegistry: {url: 'https://registry', username: gate}", "must be set together"),
        ("schemaRegistry: {url: 'http://registry', caSecret: ca}", "need an https"),
        ("schemaRegistry: {url: 'https://registry', mutualTls: true}", "kafka.tls.clientSecret"),
        ("topics: {inputs: ['docs raw']}", "inputs"),
        ("gate: {replica: 3}", "replica"),
        ("gate: {port: 80}", "port"),
        ("gate: {resources: {limits: {memory: 1GB}}}", "memory"),
        ("review: {enabled: true}", "needs authentication"),
        ("review: {enabled: true, identityHeader: X-User}", "must be set together"),
        ("{networkPolicy: {enabled: true}, serviceMonitor: {enabled: true}}", "metricsFrom"),
        ("prometheusRule: {enabled: true, disabled: [StreamGateDrfit]}", "StreamGateDrfit"),
        ("keda: {enabled: true, minReplicas: 20}", "above keda.maxReplicas"),
        ("{keda: {enabled: true}, kafka: {tls: {enabled: true}}}", "triggerAuthentication"),
    ],
)
def test_invalid_values_are_rejected(values, message):
    assert message in run_helm(
        "template", CHART, "-f", MINIMAL_VALUES, values=yaml.safe_load(values), status=1
    )


def test_every_argument_is_an_option_and_every_file_is_mounted():
    registry = {"url": "https://registry", "username": "gate", "mutualTls": True}
    values = {
        "kafka": {"tls": {"keyPasswordKey": "passphrase"}},
        "schemaRegistry": {**registry, "existingSecret": "user", "caSecret": "ca"},
        "format": "debezium",
    }
    resources = render_chart(FULL_VALUES, values)
    for name, command in {
        "stream-gate": serve.command,
        "stream-gate-review": review.serve.serve,
    }.items():
        pod = get_pod_spec(resources, name)
        options = parse_container_options(pod, command)
        assert options["language_confidence_field"] == "lid.score"
        assert (options["format"], options["schema_registry"]) == ("debezium", "https://registry")
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        mounts = {
            mount["mountPath"]: volumes[mount["name"]]
            for mount in pod["containers"][0]["volumeMounts"]
        }
        files = [str(path) for option, path in options.items() if option.endswith("_file")]
        files = [path.rpartition("/") for path in files if path.startswith("/")]
        assert len(files) >= 7
        for directory, _, file in files:
            assert file in [item["path"] for item in mounts[directory]["secret"]["items"]]


@pytest.mark.parametrize(
    ("sasl", "option"),
    [({}, "oauth_token_file"), ({"tokenUrl": "https://id.example/token"}, "sasl_password_file")],
)
def test_an_oauth_secret_is_a_token_or_a_client_secret(sasl, option):
    resources = render_chart(FULL_VALUES, {"kafka": {"sasl": {"mechanism": "OAUTHBEARER", **sasl}}})
    assert parse_container_options(get_pod_spec(resources), serve.command)[option].endswith(
        "kafka-sasl/password"
    )


def test_schema_format_enum_matches_the_supported_formats():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert schema["properties"]["format"]["enum"] == ["", *RECORD_FORMATS]


def test_string_values_are_quoted_and_escaped():
    special_characters = "a: \"b\" #c\n- $(HOME) {{ d }} 'e'"
    values = {
        "gate": {"group": special_characters},
        "topics": {"outputPrefix": "no", "index": "1e3"},
    }
    options = parse_container_options(
        get_pod_spec(render_chart(MINIMAL_VALUES, values)), serve.command
    )
    assert options["group"] == special_characters.replace("$", "$$")
    assert (options["output_prefix"], options["index_topic"]) == ("no", "1e3")


def test_grace_period_exceeds_the_drain_timeout():
    pod = get_pod_spec(render_chart(MINIMAL_VALUES, {"gate": {"drainSeconds": 120}}))
    assert parse_container_options(pod, serve.command)["drain_timeout"] == "120"
    assert pod["terminationGracePeriodSeconds"] > 120 + 5


def test_network_policy_without_peers_denies_all_ingress():
    resources = render_chart(MINIMAL_VALUES, {"networkPolicy": {"enabled": True}})
    spec = resources["NetworkPolicy", "stream-gate"]["spec"]
    assert (spec["policyTypes"], spec.get("ingress")) == (["Ingress"], None)


def test_keda_controls_replicas_and_has_a_trigger_per_input_topic():
    resources = render_chart(FULL_VALUES)
    assert "replicas" not in resources["Deployment", "stream-gate"]["spec"]
    triggers = resources["ScaledObject", "stream-gate"]["spec"]["triggers"]
    assert [trigger["metadata"]["topic"] for trigger in triggers] == ["crawl.raw", "uploads.raw"]


def test_keda_gets_broker_names_that_resolve_from_its_own_namespace():
    brokers = ["kafka:9092", "kafka.data:9092", "10.0.0.1:9092"]
    resources = render_chart(
        MINIMAL_VALUES, {"keda": {"enabled": True}, "kafka": {"brokers": brokers}}
    )
    (trigger,) = resources["ScaledObject", "stream-gate"]["spec"]["triggers"]
    assert trigger["metadata"]["bootstrapServers"].split(",") == [
        "kafka.docs.svc:9092",
        *brokers[1:],
    ]


def test_the_gate_and_review_get_the_same_identity_and_cluster_settings():
    sasl = {"mechanism": "OAUTHBEARER", "extensions": ["logicalCluster=a", "identityPoolId=b"]}
    kafka = {"compression": "gzip", "maxRequestBytes": 1_000_000, "sasl": sasl}
    resources = render_chart(FULL_VALUES, {"topics": {"identity": "id"}, "kafka": kafka})
    for name in ("stream-gate", "stream-gate-review"):
        assert set(get_pod_spec(resources, name)["containers"][0]["args"]) >= {
            "--identity=id",
            "--compression=gzip",
            "--max-request-bytes=1000000",
            "--oauth-extension=logicalCluster=a,identityPoolId=b",
        }


def test_rules_and_dashboard_are_the_shared_files_for_this_release():
    resources = render_chart(
        FULL_VALUES, {"prometheusRule": {"disabled": ["StreamGateDrift"]}}, release="eu"
    )
    (endpoint,) = resources["ServiceMonitor", "eu-stream-gate"]["spec"]["endpoints"]
    scope = f'namespace="docs", job="{endpoint["relabelings"][0]["replacement"]}"'
    text = ALERTS.read_text().replace('job="stream-gate"', scope)
    text = text.replace("docs/runbook.md", "https://docs.example.com/stream-gate/runbook")
    expected_rules = [
        rule for rule in yaml.safe_load(text)["groups"][0]["rules"] if "Drift" not in rule["alert"]
    ]
    (group,) = resources["PrometheusRule", "eu-stream-gate"]["spec"]["groups"]
    assert group["rules"] == expected_rules
    assert all(
        rule["expr"].count(scope) == rule["expr"].count("stream_gate_") for rule in expected_rules
    )
    dashboard = resources["ConfigMap", "eu-stream-gate-board"]["data"]["stream-gate.json"]
    assert json.loads(dashboard) == json.loads(DASHBOARD.read_text())
