"""A real stream. The default, NASA's Shuttle data, comes with river and needs no download.

    python producers/dataset.py electricity --pipeline real

Other settings come from DRIFTLOOP_* variables and driftloop.toml.
"""

import argparse
import sys

from driftloop import DriftloopError, replay

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Replay a file or a named dataset.")
    parser.add_argument("source", nargs="?", default="shuttle")
    parser.add_argument("--pipeline")
    parser.add_argument("--rate", type=float, default=200, help="rows a second")
    parser.add_argument("--resume", action="store_true", help="skip the rows already sent")
    try:
        print(f"Sent {replay(**vars(parser.parse_args())):,} rows.")
    except DriftloopError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
