"""TLS, SASL and ACLs, on a broker that enforces them."""

import asyncio
import json
import subprocess
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import click
import pytest
from click.testing import CliRunner
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from stream_gate.cli.kafka_options import connection_options
from stream_gate.core.errors import GateError
from tests.support.certificates import issue_certificate
from tests.support.kafka import KafkaCluster
from tests.support.records import generate_random_bytes, make_page_message, make_page_messages
from tests.support.review import ReviewProcess, ReviewTopics
from tests.support.review_page import expect_document_visible
from tests.support.server_utils import find_free_port
from tests.support.worker import WorkerProcess, get_output_topics

PASSWORD = "correct-horse-battery"
_SECURITY_PACKAGE = "org.apache.kafka.common.security"


def create_token(lifetime=3600):
    """Return an unsigned JWT, which Kafka's default validator accepts."""
    now = int(time.time())
    parts = [{"alg": "none"}, {"sub": "gate", "iat": now - 7200, "exp": now + lifetime}]
    return "".join(
        f"{urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip('=')}." for part in parts
    )


@pytest.fixture(scope="module")
def secure_cluster(java, tmp_path_factory):
    directory = tmp_path_factory.mktemp("secure")
    for certificate_names in (
        ["ca"],
        ["other-ca"],
        ["broker", "ca"],
        ["gate", "ca"],
        ["untrusted", "other-ca"],
    ):
        issue_certificate(directory, *certificate_names)
    (directory / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    listeners = {
        "MTLS": ("SSL", find_free_port()),
        "SASL": ("SASL_SSL", find_free_port()),
        "CLEAR": ("SASL_PLAINTEXT", find_free_port()),
    }
    login_modules = {
        "plain": f'plain.PlainLoginModule required user_gate="{PASSWORD}"',
        "scram-sha-256": "scram.ScramLoginModule required",
        "scram-sha-512": "scram.ScramLoginModule required",
        "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
        "unsecuredLoginStringClaim_sub=broker",
    }
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": directory / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": directory / "ca.crt",
        "listener.name.mtls.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(login_modules).upper(),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=gate",
        **{
            f"listener.name.{listener}.{name}.sasl.jaas.config": f"{_SECURITY_PACKAGE}.{login};"
            for name, login in login_modules.items()
            for listener in ("sasl", "clear")
        },
    }
    scram_arguments = [
        f"--add-scram=SCRAM-SHA-{hash_bits}=[name=gate,password={PASSWORD}]"
        for hash_bits in (256, 512)
    ]
    with KafkaCluster(
        directory, settings=settings, listeners=listeners, storage_arguments=scram_arguments
    ) as cluster:
        cluster.directory = directory
        cluster.addresses = {name: f"127.0.0.1:{port}" for name, (_, port) in listeners.items()}
        yield cluster


@pytest.fixture
def connection_checker(secure_cluster, monkeypatch):
    """A function that returns "connected", or the error that a command prints for `options`."""
    monkeypatch.chdir(secure_cluster.directory)

    @click.command()
    @connection_options()
    def check_command(connection):
        assert PASSWORD not in repr(connection)
        try:
            asyncio.run(connection.check_connectivity())
            click.echo("connected")
        except GateError as error:
            click.echo(error)

    def check_connection(listener, options, **env_variables):
        address = secure_cluster.addresses.get(listener, listener)
        env = {f"STREAM_GATE_{name}": value for name, value in env_variables.items()}
        result = CliRunner().invoke(check_command, f"--broker {address} {options}", env=env)
        assert PASSWORD not in result.output
        return result.output.strip() or str(result.exception)

    return check_connection


@pytest.mark.parametrize("mechanism", ["PLAIN", "scram-sha-256", "SCRAM-SHA-512"])
def test_a_password_from_a_file_or_the_environment(connection_checker, mechanism):
    options = f"--tls-ca-file ca.crt --sasl-mechanism {mechanism} --sasl-username gate"
    assert connection_checker("SASL", f"{options} --sasl-password-file password") == "connected"
    assert connection_checker("SASL", options, SASL_PASSWORD=PASSWORD) == "connected"
    assert "authentication_failed" in connection_checker(
        "SASL", options, SASL_PASSWORD=f"{PASSWORD}x"
    )


def test_a_password_is_sent_in_plaintext_only_with_no_tls(connection_checker):
    options = "--sasl-mechanism PLAIN --sasl-username gate --sasl-password-file password"
    assert "is a TLS listener" in connection_checker("CLEAR", options)
    assert connection_checker("CLEAR", f"{options} --no-tls") == "connected"
    assert "--sasl-mechanism" in connection_checker("CLEAR", "")
    assert "--sasl-mechanism is not" in connection_checker("CLEAR", "", SASL_PASSWORD=PASSWORD)


def test_the_brokers_certificate_and_name_are_verified(connection_checker, secure_cluster):
    client_options = "--tls-cert-file gate.crt --tls-key-file gate.key"
    assert connection_checker("MTLS", f"{client_options} --tls-ca-file ca.crt") == "connected"
    assert "broker_not_trusted" in connection_checker("MTLS", client_options)
    assert "broker_not_trusted" in connection_checker(
        "MTLS", f"{client_options} --tls-ca-file other-ca.crt"
    )
    mismatched_address = secure_cluster.addresses["MTLS"].replace("127.0.0.1", "localhost")
    assert "Hostname mismatch" in connection_checker(
        mismatched_address, f"{client_options} --tls-ca-file ca.crt"
    )


def test_an_invalid_client_certificate_is_reported(connection_checker):
    ca_option = "--tls-ca-file ca.crt"
    assert "--tls-cert-file" in connection_checker("MTLS", ca_option)
    assert "--tls-cert-file" in connection_checker(
        "MTLS", f"{ca_option} --tls-cert-file untrusted.pem"
    )
    assert "tls_invalid" in connection_checker(
        "MTLS", "--tls-cert-file gate.crt --tls-key-file broker.key"
    )
    assert "--tls" in connection_checker("MTLS", "")


def test_an_encrypted_key(connection_checker, secure_cluster):
    encrypt_command = f"openssl pkey -in gate.key -out locked.key -aes128 -passout pass:{PASSWORD}"
    subprocess.run(encrypt_command.split(), cwd=secure_cluster.directory, check=True)
    options = "--tls-ca-file ca.crt --tls-cert-file gate.crt --tls-key-file locked.key"
    assert connection_checker("MTLS", options, TLS_KEY_PASSWORD=PASSWORD) == "connected"
    assert "tls_invalid" in connection_checker("MTLS", options)


def test_a_bearer_token(connection_checker):
    options = "--tls-ca-file ca.crt --sasl-mechanism OAUTHBEARER"
    assert connection_checker("SASL", options, OAUTH_TOKEN=create_token()) == "connected"
    assert "authentication_failed" in connection_checker(
        "SASL", options, OAUTH_TOKEN=create_token(lifetime=-3600)
    )
    options += " --oauth-extension logicalCluster=lkc-1,identityPoolId=pool-2"
    assert connection_checker("SASL", options, OAUTH_TOKEN=create_token()) == "connected"


class _TokenEndpoint(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        form_data = self.rfile.read(int(self.headers["Content-Length"]))
        expected_authorization = f"Basic {b64encode(f'gate:{PASSWORD}'.encode()).decode()}"
        is_authorized = self.headers["Authorization"] == expected_authorization
        self.send_response(
            200 if is_authorized and form_data == b"grant_type=client_credentials" else 401
        )
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": create_token()}).encode())


def test_a_token_from_client_credentials(connection_checker):
    with HTTPServer(("127.0.0.1", 0), _TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = "--tls-ca-file ca.crt --sasl-mechanism OAUTHBEARER --sasl-username gate"
        options += f" --oauth-token-url http://127.0.0.1:{server.server_port}/token"
        assert connection_checker("SASL", options, SASL_PASSWORD=PASSWORD) == "connected"
        assert "401" in connection_checker("SASL", options, SASL_PASSWORD="another")
        server.shutdown()


def grant_acls(cluster, resource_type, prefix, *operations):
    binding_fields = (resource_type, prefix, ResourcePatternType.PREFIXED, "User:gate", "*")
    bindings = [
        AclBinding(*binding_fields, operation, AclPermissionType.ALLOW) for operation in operations
    ]
    for future in cluster.get_admin_client().create_acls(bindings).values():
        future.result()


def test_a_worker_with_minimal_acls_over_scram(secure_cluster, prefix):
    """The worker cannot create topics or read their limits, so it infers them from a rejected
    write.
    """
    secure_cluster.create_topic(f"{prefix}.raw", 2)
    secure_cluster.produce(
        f"{prefix}.raw",
        [
            *make_page_messages(9),
            make_page_message("x"),
            make_page_message("x")._replace(value=generate_random_bytes(1_048_000)),
        ],
    )
    grant_acls(secure_cluster, ResourceType.TOPIC, f"{prefix}.raw", AclOperation.READ)
    grant_acls(secure_cluster, ResourceType.GROUP, prefix, AclOperation.READ)
    grant_acls(secure_cluster, ResourceType.TRANSACTIONAL_ID, f"{prefix}-", AclOperation.WRITE)
    for topic in get_output_topics(prefix):
        grant_acls(secure_cluster, ResourceType.TOPIC, topic, AclOperation.WRITE)
    options = [
        "--exactly-once",
        "--log-level",
        "debug",
        "--tls-ca-file",
        secure_cluster.directory / "ca.crt",
    ]
    options += ["--sasl-mechanism", "SCRAM-SHA-512", "--sasl-username", "gate"]

    def start_worker(password):
        env = {"STREAM_GATE_SASL_PASSWORD": password}
        return WorkerProcess(secure_cluster.addresses["SASL"], prefix, *options, env=env)

    with start_worker(PASSWORD) as worker:
        assert worker.wait() == 2
        assert f"{prefix}.state and {prefix}.repartition. Grant it Read and Write" in " ".join(
            worker.log.split()
        )
    for topic in (f"{prefix}.state", f"{prefix}.repartition"):
        grant_acls(secure_cluster, ResourceType.TOPIC, topic, AclOperation.READ, AclOperation.WRITE)
    with (
        start_worker(f"{PASSWORD}x") as wrong_password_worker,
        start_worker(PASSWORD) as missing_topics_worker,
    ):
        assert (wrong_password_worker.wait(), missing_topics_worker.wait()) == (2, 2)
        assert "authentication_failed" in wrong_password_worker.log
        assert "topic_missing" in missing_topics_worker.log
        assert f"{prefix}.quarantine  max.message.bytes=" in missing_topics_worker.log
    for topic in (*get_output_topics(prefix), f"{prefix}.state", f"{prefix}.repartition"):
        secure_cluster.create_topic(topic, 2)
    with start_worker(PASSWORD) as worker:
        worker.wait_for_delivery(11)
        assert worker.stop() == 0
    messages = secure_cluster.read(*get_output_topics(prefix), min_count=11)
    assert len(messages) == 11
    assert worker.log.count("decisions_unreadable") == 1
    assert [
        message.headers["stream-gate-key"]
        for message in messages
        if "source_record" in message.json
    ] == [b"x"]
    assert PASSWORD not in wrong_password_worker.log + missing_topics_worker.log + worker.log


def test_a_worker_over_mutual_tls(secure_cluster, prefix):
    secure_cluster.create_topic(f"{prefix}.raw")
    secure_cluster.produce(f"{prefix}.raw", make_page_messages(10))
    tls_options = [
        "--tls-ca-file",
        secure_cluster.directory / "ca.crt",
        "--tls-cert-file",
        secure_cluster.directory / "gate.pem",
    ]
    with WorkerProcess(secure_cluster.addresses["MTLS"], prefix, *tls_options) as worker:
        worker.wait_for_delivery(10)
    assert len(secure_cluster.read(*get_output_topics(prefix))) == 10
    assert secure_cluster.fetch_topic_config(f"{prefix}.reject")["retention.ms"] == str(
        28 * 86_400_000
    )


def test_review_with_the_documented_acls_over_tls_and_scram(
    secure_cluster, prefix, tmp_path, browser
):
    stage = ReviewTopics(secure_cluster, prefix, tmp_path / "cache")
    stage.produce_with_verdicts(
        [{"doc_id": "a", "source": "secure", "text": "Rejected by mistake."}], "reject"
    )
    operations = AclOperation.READ, AclOperation.WRITE, AclOperation.DESCRIBE_CONFIGS
    for topic in [*get_output_topics(prefix), f"{prefix}.decisions"]:
        grant_acls(secure_cluster, ResourceType.TOPIC, topic, *operations)
    grant_acls(secure_cluster, ResourceType.TOPIC, f"{prefix}.raw", AclOperation.READ)
    grant_acls(secure_cluster, ResourceType.TOPIC, f"{prefix}.index", *operations[1:])
    grant_acls(secure_cluster, ResourceType.TOPIC, f"{prefix}.decisions", AclOperation.CREATE)
    grant_acls(
        secure_cluster, ResourceType.TRANSACTIONAL_ID, f"{prefix}.review", AclOperation.WRITE
    )
    options = [
        "--broker",
        secure_cluster.addresses["SASL"],
        "--tls-ca-file",
        secure_cluster.directory / "ca.crt",
    ]
    options += ["--sasl-mechanism", "SCRAM-SHA-512", "--sasl-username", "gate"]
    options += ["--sasl-password-file", secure_cluster.directory / "password"]

    with ReviewProcess(*stage.options[2:], *options) as review, browser.new_context() as context:
        browser_page = context.new_page()
        browser_page.goto(f"{review.wait_for_readiness().url}#view=reject")
        browser_page.get_by_role("button", name="History").click()
        browser_page.get_by_role("button", name="Open").click()
        browser_page.wait_for_url("**#view=reject-*")
        browser_page.locator("#clear").wait_for()
        browser_page.locator("#release:not([aria-disabled=true])").wait_for()
        expect_document_visible(browser_page, "a")
        browser_page.get_by_placeholder("Add a note").fill("A good page")
        browser_page.locator("#release").click()
        [released_message] = stage.read("index", min_count=1)
    assert released_message.json["stream_gate"]["review"]["note"] == "A good page"
    assert PASSWORD not in review.log
