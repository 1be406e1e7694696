"""A worker that commits its outputs apart from its journal, to show that the auditor can fail."""

import time

from driftloop import cli
from driftloop.streaming.kafka.transaction import Transactions

commit = Transactions.commit


def commit_in_two(self, outgoing, offsets=None, group_metadata=None):
    *outputs, journal = outgoing
    if outputs:
        commit(self, outputs)
        if any(each.topic.endswith(".predictions") for each in outputs):
            print("predictions are committed", flush=True)
            time.sleep(1)
    commit(self, [journal], offsets, group_metadata)


def main(arguments):
    Transactions.commit = commit_in_two
    cli.main(arguments)
