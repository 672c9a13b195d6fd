"""CSV and its relatives. Every line is accounted for: none is padded, cut or skipped unseen."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa

from triselect.errors import StudyError
from triselect.inputs import layout, limits
from triselect.settings import Settings

DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
CHUNK = 1_000_000  # cells held as Python strings at a time


def read(path: Path, settings: Settings) -> tuple[pd.DataFrame, list[str], str]:
    """The cells as text, indexed by line, with notes and the delimiter."""
    stream = io.StringIO(_decode(path, settings.encoding), newline="")
    delimiter = settings.delimiter or max(DELIMITERS, key=lambda d: _fit(stream, d, settings))
    head = _head(stream, delimiter, settings)
    start = layout.find_header(head, settings)
    if start is None:
        raise StudyError(f"{path.name} has no header: it is empty, or `header` is a blank line.")
    names = [str(cell) for cell in head[start]]
    notes = [f"Fields are separated by {DELIMITERS.get(delimiter, repr(delimiter))}."]
    if start > min(head):
        notes.append(f"The header is line {start}; the lines above it were skipped.")

    lines: list[int] = []
    cells: list[str] = []
    chunks = []
    spare = len(settings.exclude) + 2
    for line, row in _rows(stream, delimiter, settings.last_row):
        if line <= start:
            continue
        if len(row) != len(names):
            # Delimiters at the end of every data line, or of the header alone, shift nothing.
            surplus = row[len(names) :] + names[len(row) :]
            if lines or layout.filled(surplus) or len(head.get(max(head), ())) != len(row):
                raise StudyError(_ragged(path, line, len(row), len(names)))
            names = (names + surplus)[: len(row)]
        lines.append(line)
        cells += row
        limits.check_size(len(lines), len(names) - spare)
        if len(cells) > CHUNK:
            chunks.append(_columns(cells, len(names)))
            cells = []
    chunks.append(_columns(cells, len(names)))
    table = pa.Table.from_batches(chunks).to_pandas(types_mapper=lambda _: pd.StringDtype())
    return table.set_axis(names, axis=1).set_axis(lines), notes, delimiter


def _decode(path: Path, encoding: str | None) -> str:
    candidates = [encoding] if encoding else ENCODINGS
    # The threshold is lifted because tables of numbers look nothing like prose.
    match = charset_normalizer.from_path(path, cp_isolation=candidates, threshold=100).best()
    if match is None:
        raise StudyError(
            f"{path.name} is not text in {encoding or 'UTF-8, UTF-16 or cp1252'}. "
            "Set `encoding`, or save it as UTF-8."
        )
    return str(match).removeprefix("\ufeff")


def _rows(
    stream: io.StringIO, delimiter: str, last: int | None, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line on which it starts."""
    stream.seek(0)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
            if last and line > last:
                return
    except csv.Error as error:
        if strict:
            raise StudyError(
                f"Line {line} cannot be read ({error}). "
                "A quotation mark is out of place, or the file is truncated."
            ) from None


def _head(stream: io.StringIO, delimiter: str, settings: Settings) -> layout.Rows:
    rows = _rows(stream, delimiter, settings.last_row, strict=False)
    return dict(islice(rows, layout.HEAD + (settings.header or 0)))


def _fit(stream: io.StringIO, delimiter: str, settings: Settings) -> tuple[bool, bool, int]:
    """How well a delimiter does: it isolates the outcome's name, and gives rows of one width."""
    head = _head(stream, delimiter, settings)
    start = layout.find_header(head, settings)
    if start is None or len(head[start]) < 2:
        return False, False, -1
    widths = Counter(len(row) for line, row in head.items() if line >= start)
    named = layout.names_outcome(head[start], settings)
    # Names and titles contain spaces, so those count only if nothing else splits the rows.
    regular = widths[len(head[start])]
    if delimiter == " ":
        return named and len(widths) == 1, False, 0
    return named, True, regular


def _columns(cells: list[str], width: int) -> pa.RecordBatch:
    columns = [pa.array(cells[j::width], pa.large_string()) for j in range(width)]
    return pa.record_batch(columns, names=[str(j) for j in range(width)])


def _ragged(path: Path, line: int, found: int, expected: int) -> str:
    cause = (
        "A value that contains the delimiter needs quotation marks."
        if found > expected
        else f"The file may be truncated. If the data end before it, set `last_row: {line - 1}`."
    )
    return f"{path.name}, line {line}: {found} fields, where the header has {expected}. {cause}"
