r"""Drawing at the rows of a file, into another file, a block at a time."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv
from torch import Tensor
from tqdm.auto import tqdm

from cgmmd.notices import listed, notify
from cgmmd.randomness import derive_seed
from cgmmd.sampler import Sampler
from cgmmd.storage.atomic import replacing
from cgmmd.tables.files import opened
from cgmmd.tables.options import MOST_DRAWS, Format
from cgmmd.tables.pairs import picked
from cgmmd.tables.reading import read_cells
from cgmmd.tables.spreadsheets import FORMULA, inert
from cgmmd.tables.values import TEXT, as_numbers, looks_numeric, matches, spelling_of

__all__ = ["read_query", "write_draws"]

BLOCK_VALUES = 2**20


def read_query(
    sampler: Sampler, path: str | os.PathLike, options: Format, row_by_row: bool, keep: str = ""
) -> tuple[Tensor, pd.DataFrame]:
    r"""Returns the checked conditions in a file as a matrix, and the columns to `keep`."""

    conditions, targets = sampler.encoding.x, sampler.encoding.y.layout.names or ()
    columns = conditions.columns
    has_header = None if columns is None else not columns.schema.positions
    cells = read_cells(path, options, columns.names if columns else (), has_header)
    frame, kept = cells.frame.drop(columns=cells.targets or []), cells.frame[picked(keep, cells)]

    if sampler.x_shape is None:
        return sampler._query(None).expand(len(frame), 1), kept

    if columns is None:  # a model of arrays takes the columns in their order
        if cells.targets is None:
            notify("The model was fitted on arrays, so the file's columns are taken in order.")

        spelling = spelling_of(frame, cells.delimiter, options)
        matrix = np.stack([as_numbers(column, spelling)[0] for _, column in frame.items()], axis=1)
        shape = sampler.x_shape if matrix.shape[1] == sampler.x_features else (-1,)

        if conditions.summary:
            shape = cells.x_shape or (-1, *conditions.summary.step)

        return sampler._query(matrix.reshape(len(frame), *shape), row_by_row), kept

    if cells.targets is not None and frame.shape[1] > len(columns.given) == len(columns.used):
        raise ValueError(f"x in {path} is wider than the model's {len(columns.given)} columns.")

    if columns.schema.positions and cells.positions:
        names = [str(i) for i in range(columns.schema.positions)]
        others = [name for name in names if name not in targets]
        layouts = {len(order): order for order in (columns.names, others, names)}

        (field, *rest), is_guessed = columns.schema.used, not options.delimiter
        within = field.spelling.decimal if field.kind == "number" else " "

        if not rest and is_guessed and frame.shape[1] > 1 and cells.delimiter == within:
            raise ValueError(
                f"In {path}, {within!r} may part the columns or be within the values. Set "
                "--delimiter, to tab if there is only one column."
            )
        if frame.shape[1] not in layouts:
            raise ValueError(
                f"{path} has no header and {frame.shape[1]} columns. It needs the {len(names)} of "
                f"the training file, or those without the targets."
            )

        frame = frame.set_axis(layouts[frame.shape[1]], axis=1)

    matrix = columns.encode(frame, columns.schema.for_query(frame, cells.delimiter, options))

    return conditions.checked(matrix, row_by_row, may_be_unknown=True), kept


def write_draws(
    sampler: Sampler,
    query: Tensor,
    copied: pd.DataFrame,
    path: str | os.PathLike,
    n: int,
    seed: int,
    quantiles: Sequence[float] = (),
    progress: bool = False,
) -> None:
    r"""Writes a CSV file of `row`, `draw` and the targets, or of `row` and their quantiles.

    Arguments:
        sampler: A fitted sampler.
        query: The conditions, from :func:`read_query`.
        copied: The columns to copy to the output, which has them after `row`.
        path: The file, which is written whole or not at all, and compressed if its name says so.
        n: The number of draws at each row.
        seed: The seed. An output of one block holds the draws that `sample` gives for it.
        quantiles: The levels, if any, as for `Sampler.quantiles`.
        progress: Whether to show progress on the standard error stream.
    """

    layout, p = sampler.encoding.y.layout, len(sampler.encoding.y.layout.columns)
    kept = [j for j in range(p) if not quantiles or j not in layout.unordered]

    if len(query) * n * p > MOST_DRAWS:
        raise ValueError(
            f"{n:,} draws at {len(query):,} rows are {len(query) * n * p:,} values, and the limit "
            f"is {MOST_DRAWS:,}. Lower -n, or split the file."
        )
    if 0 < len(kept) < p:
        notify(
            f"Labels have no quantiles: {listed([layout.columns[j] for j in layout.unordered])}."
        )

    of_levels = (f"{layout.columns[j]}_q{level:g}" for j, level in product(kept, quantiles))
    names = ["row", *of_levels] if quantiles else [*layout.header]
    names[1:1] = (f"{name}_given" if name in names else name for name in map(str, copied))
    given = [pa.array(_inert(column.astype(TEXT))) for _, column in copied.items()]
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(map(inert, names))
    labels = {j: pa.array([inert(str(v)) for v in values]) for j, values in layout.text.items()}
    whole = sampler.encoding.y.constraints.whole

    def cells(j: int, values: np.ndarray) -> Any:
        values = values.ravel().astype(np.int64 if j in whole else values.dtype)
        return labels[j].take(values) if j in labels else values

    with (
        replacing(path) as temporary,
        opened(temporary, "w", Path(path).name) as file,
        tqdm(total=len(query) * n, unit_scale=True, leave=False, disable=not progress) as bar,
    ):
        file.write(header.getvalue().encode())

        for rows, draws in _blocks(len(query), n, p, split_rows=not quantiles):
            part = query[rows[0] : rows[-1] + 1]

            if quantiles:
                found = sampler._quantiles_at(part, quantiles, seed, n).numpy()
                columns = [rows, *(cells(j, level) for j in kept for level in found[..., j].T)]
            else:
                place = int(rows[0]), int(draws[0])
                own = derive_seed(seed, *place) if any(place) else seed
                found = sampler._sample(part, len(draws), own).cpu().numpy()
                columns = [rows.repeat(len(draws)), np.tile(draws, len(rows))]
                columns += [cells(j, found[..., j]) for j in kept]

            columns[1:1] = (column.take(columns[0]) for column in given)
            write_csv(pa.table(columns, names), file, WriteOptions(include_header=False))
            bar.update(len(rows) * len(draws))


def _inert(text: pd.Series) -> pd.Series:
    return text.mask(matches(text, FORMULA) & ~looks_numeric(text.str.strip()), "'" + text)


def _blocks(rows: int, n: int, p: int, split_rows: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    r"""Yields the numbers of some rows, and of some draws at each."""

    size = max(1, BLOCK_VALUES // p)
    height, width = max(1, size // n), min(n, size) if split_rows else n

    for i, j in product(range(0, rows, height), range(0, n, width)):
        yield np.arange(i, min(i + height, rows)), np.arange(j, min(j + width, n))
