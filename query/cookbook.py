"""Loads the cookbook of named Cypher queries, and converts result rows to CSV or a DataFrame."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TextIO

from scenemem.cypher.client import load_statement
from scenemem.errors import MissingExtraError, SceneMemError
from scenemem.memory.close_matches import find_close_matches

if TYPE_CHECKING:
    import pandas

_PARAMETER_PREFIX = "// $"
_FORMULA_PREFIXES = tuple("=+-@")


@dataclass(frozen=True, slots=True)
class CookbookQuery:
    """A named query. Its file starts with a description line, then one `// $name = default` line per parameter."""

    name: str
    description: str
    defaults: dict[str, Any]
    text: str


def load_cookbook() -> list[CookbookQuery]:
    return [load_query(name) for name in list_query_names()]


def get_parameter_defaults(text: str) -> dict[str, Any]:
    """Return the parameter defaults of the cookbook query with exactly this text, or none for any other query."""
    if not isinstance(text, str) or _PARAMETER_PREFIX not in text:
        return {}
    return next((query.defaults for query in load_cookbook() if query.text == text), {})


def list_query_names() -> list[str]:
    return sorted(file.name.removesuffix(".cypher") for file in (files("scenemem.cypher") / "cookbook").iterdir())


def load_query(name: str) -> CookbookQuery:
    """Parse the cookbook query `name`, or raise SceneMemError with similar names."""
    if name not in list_query_names():
        suggestions = ", ".join(find_close_matches(name, list_query_names(), 3))
        raise SceneMemError(f"No query is named {name!r}. Nearest: {suggestions}. `scenemem cypher --list` shows all.")
    text = load_statement(f"cookbook/{name}")
    lines = text.splitlines()
    parameters = [
        line.removeprefix(_PARAMETER_PREFIX).split(" = ") for line in lines if line.startswith(_PARAMETER_PREFIX)
    ]
    return CookbookQuery(
        name, lines[0].removeprefix("// "), {key: json.loads(value) for key, value in parameters}, text
    )


def to_data_frame(rows: Sequence[Mapping[str, Any]]) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError as error:
        raise MissingExtraError("A DataFrame", "pandas") from error
    return pandas.DataFrame(rows)


def write_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(map(_format_cell, columns))
    writer.writerows([_format_cell(row[column]) for column in columns] for row in rows)


def format_value(value: Any) -> str:
    """Format a time as RFC 3339, a list or map as JSON, and any other value with `str`."""
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=format_value, ensure_ascii=False)
    return value.isoformat() if isinstance(value, date) else str(value)


def _format_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = format_value(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text  # prevents CSV formula injection
