"""How often do the 95% intervals cover the true accuracy? Prints a Markdown table.

Each seed is another drifting stream, with labels that come late and are sometimes lost.
"""

import argparse
from statistics import mean

from driftloop import evaluate

STREAMS = ("tree", "sea", "tree:classes=4,depth=4", "tree:noise=0.15")


def coverage(learner: str, seeds: int, rows: int, delay: int, drop: float) -> str:
    covered, reaches, errors, recalls = 0, [], [], []
    for seed in range(seeds):
        name = STREAMS[seed % len(STREAMS)]
        stream = f"{name}{',' if ':' in name else ':'}block={rows // 4},drifts=3,low_drifts=1"
        result = evaluate(stream, learner, rows=rows, delay=delay, drop=drop, seed=seed)
        estimate = result.estimates["accuracy"]
        covered += estimate["low"] <= result.accuracy <= estimate["high"]
        reaches.append((estimate["high"] - estimate["low"]) / 2)
        errors.append(estimate["value"] - result.accuracy)
        recalls += [
            recall["low"] <= result.recall[label] <= recall["high"]
            for label, recall in result.estimates["recall"].items()
            if recall
        ]
    return (
        f"| `{learner}` | {covered} of {seeds} | ±{100 * mean(reaches):.2f} | "
        f"±{100 * max(reaches):.2f} | {100 * mean(errors):+.2f} | {mean(recalls):.0%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", default="committee,onpeal")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--delay", type=int, default=500)
    parser.add_argument("--drop", type=float, default=0.2)
    given = parser.parse_args()
    print("| Learner | Covered | Mean interval | Widest | Mean error | Recalls covered |")
    print("|---|--:|--:|--:|--:|--:|")
    for learner in given.learners.split(","):
        print(coverage(learner, given.seeds, given.rows, given.delay, given.drop), flush=True)


if __name__ == "__main__":
    main()
