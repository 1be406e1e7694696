"""The committee: trees and a memory of recent labels, weighted by how each is doing.

Run it with `python agents/committee.py [PIPELINE ...]`. Settings come from DRIFTLOOP_* variables
and driftloop.toml. In a Faust app of your own, all it takes is the call to `attach_learner`.
"""

import sys

from driftloop import attach_learner, create_app, run_app

app = create_app()

if __name__ == "__main__":
    for pipeline in sys.argv[1:] or [None]:
        attach_learner(app, learner="committee", pipeline=pipeline)
    run_app(app)
