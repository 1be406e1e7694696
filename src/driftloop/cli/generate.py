"""`driftloop generate`."""

from pathlib import Path

import click
import orjson

from driftloop.sources.synthetic.payments import Payments


@click.command("generate")
@click.argument("generator", metavar="payments[:OPTIONS]")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, exists=True, writable=True, path_type=Path),
    default=".",
    help="Where to write.  [default: here]",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="[default: 0]")
def command(generator: str, folder: Path, seed: int) -> None:
    """Write payments.jsonl, and chargebacks.jsonl with the late labels of its fraud.

    Options follow a colon, as in payments:days=90,rows=30000.
    """
    name, _, options = generator.partition(":")
    if name.lower() != "payments":
        raise click.UsageError(f"Only payments has labels that come late, not {name!r}.")
    payments = Payments(options, seed=seed)
    streams = {"payments": payments.events(), "chargebacks": payments.chargebacks()}
    paths = {stream: folder / f"{stream}.jsonl" for stream in streams}
    for path in filter(Path.exists, paths.values()):
        raise click.ClickException(f"{path} exists. Remove it, or choose another --folder.")
    for stream, path in paths.items():
        try:
            with path.open("wb") as file:
                written = sum(bool(file.write(orjson.dumps(e) + b"\n")) for e in streams[stream])
        except OSError as error:
            raise click.ClickException(f"Cannot write {path}: {error.strerror}.") from None
        click.echo(f"Wrote {written:,} {stream} to {path}.")
