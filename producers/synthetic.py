"""An endless stream that drifts now seldom, now often, so that VACS has reason to switch.

    python producers/synthetic.py --pipeline synthetic

Other settings come from DRIFTLOOP_* variables and driftloop.toml.
"""

import argparse
import sys

from driftloop import DriftloopError, replay

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Send a generated stream.")
    parser.add_argument("source", nargs="?", default="synthetic", help="or tree, sea:noise=0.2 ...")
    parser.add_argument("--pipeline")
    parser.add_argument("--rate", type=float, default=2000, help="rows a second")
    parser.add_argument("--rows", type=int, help="stop after this many")
    parser.add_argument("--resume", action="store_true", help="go on where the last replay stopped")
    try:
        print(f"Sent {replay(**vars(parser.parse_args())):,} rows.")
    except DriftloopError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
