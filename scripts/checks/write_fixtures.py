"""Write the tests' samples of today's snapshot and model-file format.

Run it once after raising `FORMAT` in the container. It never overwrites: the samples of a
released format must stay as that release wrote them.
"""

import sys

from tests.support.formats import write_samples

if __name__ == "__main__":
    try:
        print(write_samples())
    except FileExistsError as error:
        sys.exit(f"{error.filename} exists. Delete it only if that format was never released.")
