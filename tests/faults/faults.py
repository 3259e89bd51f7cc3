"""Fault injectors. A worker fault takes one trial; a broker fault, all the cluster's trials."""

import signal
import time

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.faults.load_generator import PARTITIONS, SIZE_LIMIT
from tests.faults.trial import DRAIN_SECONDS, REQUEST_SECONDS, SESSION_SECONDS, STALL_SECONDS
from tests.faults.verifier import MIN_POINTER_BYTES


def kill_worker(trial):
    worker = trial.pop_busy_worker()
    worker.kill()
    trial.scale_workers_to()


def add_and_remove_worker(trial):
    trial.apply_load()
    trial.scale_workers_to(3)
    worker = trial.pop_busy_worker()
    assert worker.stop() == 0 or "drain_incomplete" in worker.log, worker.log


def suspend_worker(trial):
    """Suspend a worker for longer than its session timeout.

    It resumes before or after its transaction times out, or after its partitions are reassigned.
    """
    worker = trial.pop_busy_worker()
    trial.workers.append(worker)
    worker.process.send_signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS * trial.random.uniform(1.2, 2.2))
    if trial.random.random() < 0.5:
        trial.wait_for_commits()
    worker.process.send_signal(signal.SIGCONT)
    trial.apply_load(worker)


def swap_policy(trial):
    trial.apply_load()
    digest = trial.write_policy()
    for worker in trial.workers:
        worker.wait_for_condition(
            lambda worker=worker: worker.get_metric_value("policy_info", digest=digest),
            "the new policy",
        )
    trial.apply_load()


def lower_size_limit(trial):
    topic = f"{trial.prefix}.pass"

    def count_reactions():
        """Count the size errors, and the reconnections after a worker has read the new limit."""
        error = "MessageSizeTooLargeError"
        return sum(
            worker.get_metric_value("delivery_failures_total", error=error)
            + worker.log.count("settings have changed")
            for worker in trial.workers
        )

    initial_count = count_reactions()
    trial.kafka.set_config(topic, "max.message.bytes", 2 * MIN_POINTER_BYTES)
    for _ in range(20):
        trial.apply_load()
        if count_reactions() > initial_count:
            break
    assert count_reactions() > initial_count
    trial.wait_for_commits()
    trial.kafka.set_config(topic, "max.message.bytes", SIZE_LIMIT)


def deny_writes(trial):
    """Deny writes to the reject topic.

    The workers must exit with status 1, without committing the offsets of unwritten records.
    """
    admin = trial.kafka.get_admin_client()
    acl_resource = (
        ResourceType.TOPIC,
        f"{trial.prefix}.reject",
        ResourcePatternType.LITERAL,
        "User:*",
        "*",
    )
    allow_binding = AclBinding(*acl_resource, AclOperation.ALL, AclPermissionType.ALLOW)
    deny_arguments = (*acl_resource, AclOperation.WRITE, AclPermissionType.DENY)
    trial.apply_load()
    for future in admin.create_acls([allow_binding, AclBinding(*deny_arguments)]).values():
        future.result()
    for worker in trial.workers:
        assert worker.wait() == 1, worker.log
        assert "not_authorized" in worker.log, worker.log
    trial.workers.clear()
    for future in admin.delete_acls([AclBindingFilter(*deny_arguments)]).values():
        future.result()
    trial.scale_workers_to()


def recreate_input_topic(trial):
    """Recreate the input topic while the workers are suspended.

    Its new end offsets may exceed their positions.
    """
    load_generator = trial.load_generator
    with load_generator.pause_production():
        trial.wait_for_stable_outputs()
        for worker in trial.workers:
            worker.process.send_signal(signal.SIGSTOP)
        record_count = load_generator.collect_sent_records()
        trial.kafka.recreate_topic(f"{trial.prefix}.raw", PARTITIONS)
        load_generator.connect()
        load_generator.produce_burst(min(record_count + 300, 3000))
        load_generator.flush()
        for worker in trial.workers:
            worker.process.send_signal(signal.SIGCONT)
    trial.apply_load()


def delete_output_topic(trial):
    """Delete an output topic. The workers must recreate it, and lose no subsequent record."""
    topic = f"{trial.prefix}.{trial.random.choice(['reject', 'index'])}"
    with trial.load_generator.pause_production():
        trial.wait_for_stable_outputs()
        trial.archive_topic(topic)
        trial.kafka.delete_output_topic(topic)
    trial.apply_load()
    trial.wait_for_commits()


def restart_broker(cluster, trials):
    """Restart the broker gracefully.

    SIGKILL on a single broker can itself leave a hanging transaction.
    """
    _apply_load(trials)
    cluster.nodes[0].stop(signal.SIGTERM)
    cluster.nodes[0].start()
    cluster.wait_until_up()
    _wait_for_recovery(trials)


def simulate_outage(cluster, trials, seconds=STALL_SECONDS + REQUEST_SECONDS):
    """Suspend the broker for `seconds`, and meanwhile send SIGTERM to one worker of each trial."""
    _apply_load(trials)
    remaining_workers = [trial.workers[0] for trial in trials]
    log_line_counts = [worker.log.count("\n") for worker in remaining_workers]
    cluster.nodes[0].process.send_signal(signal.SIGSTOP)
    try:
        deadline = time.monotonic() + seconds
        for trial in trials:
            trial.workers[1].process.send_signal(signal.SIGTERM)
        for trial in trials:
            assert trial.workers[1].process.wait(DRAIN_SECONDS + 30) in (0, 1)
            trial.workers.pop()
        time.sleep(max(deadline - time.monotonic(), 0))
        for worker, initial_line_count in zip(remaining_workers, log_line_counts, strict=True):
            worker.wait_for_condition(
                lambda worker=worker: worker.get("/readyz")[0] == 503,
                "/readyz to report the outage",
            )
            assert worker.get("/healthz")[0] == 200, "liveness must not fail during an outage"
            assert worker.log.count("\n") - initial_line_count < 6 + seconds / 10, worker.log
    finally:
        cluster.nodes[0].process.send_signal(signal.SIGCONT)
    _wait_for_recovery(trials)


def force_failover(cluster, trials, broker_id):
    """Kill and restart the broker `broker_id`, a partition leader in a cluster of three."""

    def list_partitions():
        topics = cluster.get_admin_client().list_topics(timeout=60).topics
        return [partition for topic in topics.values()
                for partition in topic.partitions.values()]  # fmt: skip

    assert any(partition.leader == broker_id for partition in list_partitions())
    _apply_load(trials)
    cluster.nodes[broker_id].stop()
    _wait_for_recovery(trials)
    cluster.nodes[broker_id].start()
    cluster.wait_until_up()
    trials[0].workers[0].wait_for_condition(
        lambda: all(len(partition.isrs) == 3 for partition in list_partitions()), "replicas"
    )


def _apply_load(trials):
    for trial in trials:
        trial.apply_load()


def _wait_for_recovery(trials):
    for trial in trials:
        trial.scale_workers_to()
        trial.apply_load()
