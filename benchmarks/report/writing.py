r"""Writing a report: `scores.csv`, the tables and the plots."""

import csv
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.cells import IDENTITY
from benchmarks.fingerprint import fingerprint
from benchmarks.report.comparison import Comparison, Setting, comparisons
from benchmarks.report.tables import as_markdown, print_comparison
from benchmarks.store import Record, Store
from cgmmd.atomic import replacing

__all__ = ["write_report"]

COLUMNS = (*IDENTITY, "metric", "value", "status", "reason", "source")
PLOTS = {"draws": "picture", "ranks": "rank_counts"}  # each plot, and the detail that it shows


def write_report(store: Store, folder: Path, shown: Sequence[Record] | None = None) -> None:
    r"""Reports on every record of a store, and prints the tables that hold the `shown` ones."""

    records = store.read_all()

    if not records:
        raise ValueError(f"There are no records in {store.folder / 'records'}.")

    _write_scores(records, store.folder / "scores.csv")
    sections, settings = ["# Results"], {Setting.of(record) for record in shown or records}

    for comparison in comparisons(records):
        if comparison.setting in settings:
            print_comparison(comparison)

        sections += [as_markdown(comparison), *_write_plots(comparison, folder)]

    with replacing(folder / "report.md") as temporary:
        temporary.write_text("\n\n".join(sections) + "\n", encoding="utf-8")

    print(f"\nWrote {store.folder / 'scores.csv'}, and {folder / 'report.md'} with its plots.")


def _write_scores(records: Sequence[Record], path: Path) -> None:
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()

        for record in records:
            for metric, value in record["scores"].items() or [("", "")]:
                writer.writerow({**record, "metric": metric, "value": value})


def _write_plots(comparison: Comparison, folder: Path) -> list[str]:
    r"""Draws the plots that are missing or out of date, and returns their links in Markdown."""

    links = []

    for kind, detail in PLOTS.items():
        data = [(row.name, r["details"].get(detail)) for row in comparison.rows for r in row.scored]

        if not any(values for _, values in data):
            continue

        path = folder / f"{comparison.file_name}-{kind}.png"
        content = json.dumps([data, fingerprint("benchmarks.report.plots")])
        stamp = hashlib.sha256(content.encode()).hexdigest()

        if not (path.exists() and stamp.encode() in path.read_bytes()):
            from matplotlib import rc_context

            from benchmarks.report import plots  # seaborn takes a second to import

            with rc_context(plots.STYLE), replacing(path) as temporary:
                figure = getattr(plots, f"plot_{kind}")(comparison)
                figure.savefig(temporary, format="png", dpi=110, metadata={"Source": stamp})

        links.append(f"![The {kind} of each method]({path.name})")

    return links
