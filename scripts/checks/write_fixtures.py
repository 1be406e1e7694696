"""Write the tests' samples of today's snapshot and model-file format.

Run it once after raising `FORMAT` in the container. It never overwrites: the samples of a
released format must stay as that release wrote them.
"""

import sys

from driftloop.tools.broker.local import LocalBroker
from tests.support.formats import write_samples

if __name__ == "__main__":
    try:
        with LocalBroker() as broker:
            print(write_samples(broker.bootstrap))
    except FileExistsError as error:
        sys.exit(f"{error.filename} exists. Delete it only if that format was never released.")
