"""`simfuse paper`."""

from pathlib import Path
from typing import Annotated

import typer

from simfuse.cli.output import printable, say
from simfuse.cli.sources import open_ratings
from simfuse.data.options import ReadOptions


def paper(
    data: Annotated[
        str, typer.Argument(metavar="U.DATA", help="MovieLens 100K's u.data, or any other file of ratings.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FOLDER", help="Where to write the results.")
    ],
    reading: ReadOptions,
    quick: Annotated[bool, typer.Option("--quick", help="One seed instead of three.")] = False,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Add a model, or your own module.Class, to Tables 3 and 4. Repeats."
        ),
    ] = None,
) -> None:
    """Rerun the similarity fusion paper, and report which of its claims hold."""
    from simfuse.io.paths import without_password
    from simfuse.methods.registry import resolve
    from simfuse.paper.comparators import COMPARATORS
    from simfuse.paper.measurements import SEEDS, Measurements
    from simfuse.paper.paper_report import REPORT, check_folder, write_report

    check_folder(output)
    others = {name: COMPARATORS.get(name) or resolve(name) for name in model or []}
    results = Measurements.measure(open_ratings(data, reading), others, 1 if quick else SEEDS)
    if results.protocol.is_sample:
        used = results.protocol.ratings
        say(f"The experiments ran on a sample: {len(used):,} ratings by {len(used.users):,} users.")
    for sentence in write_report(results, output, Path(without_password(data)).name):
        print(sentence)
    print(f"Saved {printable(output / REPORT)}, and the tables beside it.")
