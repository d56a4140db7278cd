"""A text file's content, within the stated limits."""

from pathlib import Path

from statevec.errors import InputError
from statevec.tables.table import MAX_FILE_BYTES, check_row_length


def check_file(path: Path) -> None:
    if not path.is_file():
        problem = "is a folder; name a file in it" if path.is_dir() else "does not exist; correct the path"
        raise InputError(f"{path} {problem}")
    check_size(path, path.stat().st_size)


def check_size(path: Path | str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_FILE_BYTES // 2**30} GiB; use a sample")


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """The text with every line ending as `\\n`, and without a byte order mark."""
    check_file(path)
    fix = "save it as UTF-8, or set `encoding` (Excel on Windows writes `cp1252` or `utf-16`)"
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        raise InputError(f"{path}, line {line} is not {encoding} text; {fix}") from None
    except LookupError:
        raise InputError(f"{path}: {encoding!r} is no known text encoding; correct `encoding`") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line} holds a NUL character, so it is not {encoding} text; {fix}")
    return text


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    # Not `splitlines`, which also breaks at form feeds and at separators that occur inside texts.
    lines = read_text(path, encoding).split("\n")
    longest = max(lines, key=len)
    check_row_length(len(longest), f"{path}, line {lines.index(longest) + 1}")
    return lines
