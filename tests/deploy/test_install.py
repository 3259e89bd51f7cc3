"""Installs the chart on a real API server, and runs its pods against a broker with TLS and SASL."""

import json
import shutil
from codecs import BOM_UTF8
from pathlib import Path

import pytest
import yaml

from stream_gate import Gate
from stream_gate.inference.model_file import DEFAULT_MODEL_PATH
from tests.deploy.chart import CHART, FULL_VALUES, MINIMAL_VALUES, run_helm
from tests.deploy.containers import Pod
from tests.deploy.kubernetes import run_api_server
from tests.support.certificates import issue_certificate
from tests.support.corpora import generate_crawl
from tests.support.kafka import KafkaCluster
from tests.support.review import request_json
from tests.support.server_utils import find_free_port
from tests.support.worker import get_output_topics

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with run_api_server(tmp_path_factory.mktemp("kubernetes")) as api:
        yield api


@pytest.fixture
def chart_installer(api, prefix):
    """A function that installs the chart in the namespace `prefix`.

    The namespace enforces the restricted Pod Security Standard.
    """
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api("/api/v1/namespaces", {"metadata": {"name": prefix, "labels": labels}})
    api(f"/api/v1/namespaces/{prefix}/serviceaccounts", {"metadata": {"name": "default"}})

    def install_chart(*arguments, release="stream-gate", **settings):
        cluster_options = ("--kubeconfig", api.config, "--namespace", prefix)
        return run_helm(
            "upgrade", "--install", release, CHART, *cluster_options, *arguments, **settings
        )

    return install_chart


@pytest.fixture
def secure_cluster(java, tmp_path):
    """A broker whose `secure_address` requires a client certificate and a password."""
    for names in (["ca"], ["broker", "ca"], ["gate", "ca"]):
        issue_certificate(tmp_path, *names)
    login_module = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tmp_path / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": tmp_path / "ca.crt",
        "listener.name.secure.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.secure.plain.sasl.jaas.config": f'{login_module} user_gate="{PASSWORD}";',
    }
    port = find_free_port()
    with KafkaCluster(
        tmp_path, settings=settings, listeners={"SECURE": ("SASL_SSL", port)}
    ) as cluster:
        cluster.secure_address = f"127.0.0.1:{port}"
        yield cluster


def test_all_resources_install_and_pods_pass_admission(api, chart_installer, prefix):
    api.create_resource_definition("monitoring.coreos.com", "v1", "ServiceMonitor")
    api.create_resource_definition("monitoring.coreos.com", "v1", "PrometheusRule")
    api.create_resource_definition("keda.sh", "v1alpha1", "ScaledObject")
    chart_installer("-f", FULL_VALUES)
    chart_installer(
        "-f", MINIMAL_VALUES, release="a-second.release-whose-name-is-as-long-as-helm-allows"
    )
    deployments = api(f"/apis/apps/v1/namespaces/{prefix}/deployments")["items"]
    assert len(deployments) == 3
    pods_path = f"/api/v1/namespaces/{prefix}/pods"
    for deployment in deployments:
        pod = deployment["spec"]["template"]
        pod["metadata"]["name"] = deployment["metadata"]["name"]
        api(pods_path, pod)
    for service in api(f"/api/v1/namespaces/{prefix}/services")["items"]:
        selector = ",".join(map("=".join, service["spec"]["selector"].items()))
        (pod,) = api(f"{pods_path}?labelSelector={selector}")["items"]
        assert pod["metadata"]["name"] == service["metadata"]["name"]


def test_install_fails_without_a_policy(api, chart_installer, prefix):
    values = {"policy": {"existingConfigMap": ""}}
    assert "The gate needs a policy" in chart_installer(
        "-f", MINIMAL_VALUES, values=values, status=1
    )
    assert not api(f"/apis/apps/v1/namespaces/{prefix}/deployments")["items"]


def test_installed_pods_process_records_and_reload_the_policy(
    api, chart_installer, prefix, secure_cluster, approved_policy, image, tmp_path
):
    secrets = {
        "kafka": {name: (tmp_path / name).read_text() for name in ("ca.crt", "gate.pem")},
        "user": {"password": PASSWORD},
        "reviewers": {"tokens": "reviewer:0123456789abcdef source=none.example\n"},
    }
    for name, secret_data in secrets.items():
        secret = {"metadata": {"name": name}, "stringData": secret_data}
        api(f"/api/v1/namespaces/{prefix}/secrets", secret)
    (tmp_path / "models").mkdir()
    shutil.copy(DEFAULT_MODEL_PATH, tmp_path / "models/ours.safetensors")
    policy = yaml.safe_load(approved_policy.read_text())
    policy["detector"]["path"] = "../models/ours.safetensors"
    tls = {"caSecret": "kafka", "clientSecret": "kafka", "certKey": "gate.pem"}
    values = {
        "kafka": {
            "brokers": [secure_cluster.secure_address],
            "tls": {**tls, "keyKey": "gate.pem"},
            "sasl": {"mechanism": "PLAIN", "username": "gate", "existingSecret": "user"},
        },
        "topics": {"index": "docs.index"},
        "policy": {"existingConfigMap": ""},
        "models": {"volume": {"hostPath": {"path": str(tmp_path / "models")}}},
        "listenAddress": "127.0.0.1",
        "gate": {"port": find_free_port(), "extraArgs": ["--all-signals", "--strip-boilerplate"]},
        "review": {"enabled": True, "tokensSecret": "reviewers", "port": find_free_port()},
    }
    del policy["approval"]["seal"]  # Unsealed, so that the test can edit it.
    (tmp_path / "policy").mkdir()
    policy_path = tmp_path / "policy/policy.yaml"

    def install_policy():
        policy_path.write_bytes(BOM_UTF8 + yaml.safe_dump(policy, line_break="\r\n").encode())
        chart_installer(
            "-f", MINIMAL_VALUES, "--set-file", f"policy.content={policy_path}", values=values
        )
        return Gate(policy_path, purpose="stream").digest

    digest = install_policy()
    secure_cluster.create_topic("docs.raw", 2)
    secure_cluster.produce("docs.raw", generate_crawl(60, seed=1))
    with (
        Pod(image, api, prefix, "stream-gate", tmp_path) as gate,
        Pod(image, api, prefix, "stream-gate-review", tmp_path) as review,
    ):
        gate.wait_for_delivery(60)
        verdicts = [
            message.json["stream_gate"]
            for message in secure_cluster.read(*get_output_topics("docs"), min_count=60)
        ]
        assert {(verdict["policy"], verdict["policy_status"]) for verdict in verdicts} == {
            (digest, "approved")
        }
        quarantined_count = sum(verdict["action"] == "quarantine" for verdict in verdicts)
        review.wait_for_condition(
            lambda: review.get_metric_value("review_queue_depth") == quarantined_count > 0,
            "the queue",
        )
        assert review.get("/api/queue")[0] == 401
        _, limited_queue = request_json(
            f"http://127.0.0.1:{review.port}/api/queue",
            headers={"Authorization": "Bearer 0123456789abcdef"},
        )
        assert (limited_queue["limit"], limited_queue["held"]) == ("source=none.example", 0)
        for pod in (gate, review):
            assert [pod.wait_for_readiness().get(path)[0] for path in pod.probe_paths] == [200] * 3
            assert "CapEff:\t0000000000000000" in Path(f"/proc/{pod.pid}/status").read_text()
            assert "Uid:\t0" not in Path(f"/proc/{pod.pid}/status").read_text()

        policy["gates"]["too_short"]["min_word_count"] = 80
        new_digest = install_policy()
        gate.sync_volumes()
        gate.wait_for_condition(
            lambda: gate.get_metric_value("policy_info", digest=new_digest), "the new policy"
        )
        deployment = api(f"/apis/apps/v1/namespaces/{prefix}/deployments/stream-gate")
        assert deployment["spec"]["template"]["spec"] == gate.spec, "the pods would restart"

        for pod in (gate, review):
            assert pod.stop() == 0
            assert "[cache] data loaded" in pod.output
            assert all(json.loads(line)["level"] for line in pod.log.splitlines())
            assert PASSWORD not in pod.log
