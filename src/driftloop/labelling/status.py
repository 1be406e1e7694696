"""An engine's part of a status record."""

from collections.abc import Sequence
from typing import Any

from driftloop.encoding.columns import Label
from driftloop.kernels.labelling.engine import Core
from driftloop.labelling.estimates import estimate


def status_of(core: Core, classes: Sequence[Label]) -> dict[str, Any]:
    ledger, details = core.ledger, dict(core.model.status())
    bounds = list(details.pop("bounds", ()))
    if ledger.crowded_out:
        bounds.append("open_requests")
    closed = ledger.answered + ledger.open + ledger.expired
    return {
        "rows": ledger.rows,
        "model_version": core.version,
        "budget": ledger.budget,
        "requests": ledger.asked,
        "answered": ledger.answered,
        "expired": ledger.expired,
        "open_requests": ledger.open,
        "answer_rate": ledger.answered / closed if closed else None,
        "label_delay": ledger.mean_delay if ledger.answered else None,
        "defaulted": core.defaulted,
        "drifts": details.pop("drifts", 0),
        "model_bytes": core.model.nbytes,
        "bounds": bounds,
        "estimates": estimate(ledger.tally, classes),
        "model": details,
    }
