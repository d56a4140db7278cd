"""The ways in which people save one table. Each form takes a folder and rows, the header first."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter


def as_text(rows, separator=",", end="\n", quoting=csv.QUOTE_MINIMAL):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, quoting=quoting).writerows(rows)
    return out.getvalue().replace("\r\n", "\n").replace("\n", end)


def save(path, text):
    path.write_bytes(text.encode())
    return path


def save_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def save_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist(records(rows)), path)
    return path


def titled(rows):
    padding = [""] * (len(rows[0]) - 1)
    return [["Survey results", *padding], ["", *padding], *rows]


def with_decimal_commas(rows):
    return [
        [str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows
    ]


def _csv(change=lambda rows: rows, before="", name="table.csv", **options):
    return lambda folder, rows: save(folder / name, before + as_text(change(rows), **options))


FORMS = {
    "commas": _csv(),
    "semicolons": _csv(separator=";"),
    "tabs": _csv(separator="\t", name="table.tsv"),
    "tabs-called-csv": _csv(separator="\t"),
    "byte-order-mark": _csv(before="\ufeff"),
    "crlf": _csv(end="\r\n"),
    "all-quoted": _csv(quoting=csv.QUOTE_ALL),
    "decimal-commas": _csv(with_decimal_commas, separator=";"),
    "quoted-decimal-commas": _csv(with_decimal_commas),
    "title": _csv(titled),
    "title-with-a-comma": _csv(before="Results, March\n", separator=";"),
    "empty-rows": _csv(lambda rows: [[], [], rows[0], [], *rows[1:], [""] * len(rows[0])]),
    "remarks": _csv(before="# Exported: today\n# Source: a survey\n"),
    "excel-separator-line": _csv(before="sep=;\n", separator=";"),
    "header-case-and-spaces": _csv(lambda rows: [[f" {name.upper()} " for name in rows[0]], *rows[1:]]),
    "trailing-separator": _csv(lambda rows: [[*row, ""] for row in rows]),
    "capital-extension": _csv(name="TABLE.CSV"),
    "xlsx": lambda folder, rows: save_workbook(folder / "table.xlsx", data=rows),
    "xlsx-title-and-notes": lambda folder, rows: save_workbook(
        folder / "table.xlsx", notes=[["Read me"]], data=[["", *row] for row in titled(rows)]
    ),
    "json-lines": lambda folder, rows: save(
        folder / "table.jsonl", "".join(json.dumps(record) + "\n" for record in records(rows))
    ),
    "json": lambda folder, rows: save(folder / "table.json", json.dumps(records(rows), indent=2)),
    "parquet": lambda folder, rows: save_parquet(folder / "table.parquet", rows),
}
