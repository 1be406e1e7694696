"""Killing brokers for what they lead, while the other faults go on."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.kafka import wait_until

PATIENCE = 240
# A coordinator is the leader of the partition to which the id hashes, and these have only one.
TRANSACTIONS, GROUPS = "__transaction_state", "__consumer_offsets"


class BrokerKiller:
    """One broker is down at a time, since two would stop a cluster of three."""

    def __init__(self, cluster):
        self.counts = Counter()
        self._cluster, self._thread, self._restart = cluster, ThreadPoolExecutor(1), None

    def kill_leader(self, topic, partition=0):
        """It starts again in the background, once another broker has taken its place."""
        self.await_restart()
        topics = wait_until(self._replicated_topics, "all replicas", PATIENCE)
        node = topics[topic].partitions[partition].leader
        for role, internal in (("transaction", TRANSACTIONS), ("group", GROUPS)):
            (only,) = topics[internal].partitions.values()
            self.counts[f"killed brokers that were the {role} coordinator"] += only.leader == node
        self._cluster.kill(node)
        self._restart = self._thread.submit(self._start_after_election, topic, partition, node)

    def kill_all(self):
        self.await_restart()
        for node in range(self._cluster.nodes):
            self._cluster.kill(node)
        self._cluster.start()

    def await_restart(self):
        if self._restart is not None:
            self._restart.result()

    def _start_after_election(self, topic, partition, killed):
        def elected():
            topics = self._topics()
            return topics and topics[topic].partitions[partition].leader not in (killed, -1)

        wait_until(elected, "another leader", PATIENCE)
        self.counts["elections seen"] += 1
        self._cluster.start()

    def _replicated_topics(self):
        topics = self._topics() or {}
        partitions = [each for topic in topics.values() for each in topic.partitions.values()]
        return all(len(each.isrs) == len(each.replicas) for each in partitions) and topics

    def _topics(self):
        cluster = self._cluster
        up = [cluster.address(node=node) for node in range(cluster.nodes) if cluster.running(node)]
        with suppress(KafkaException):
            admin = AdminClient({"bootstrap.servers": ",".join(up), "log_level": 0})
            return admin.list_topics(timeout=5).topics
