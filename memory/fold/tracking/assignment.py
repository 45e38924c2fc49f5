"""Optimal one-to-one assignment on a sparse bipartite graph."""

from collections.abc import Hashable, Iterator, Sequence
from operator import itemgetter
from typing import TypeVar

Row = TypeVar("Row", bound=Hashable)
Column = TypeVar("Column", bound=Hashable)
_get_weight = itemgetter(0)


def solve_assignment(edges: Sequence[tuple[float, Row, Column]]) -> dict[Row, Column]:
    """Return the matching with the largest total weight. A row or a column may stay unmatched.

    Args:
        edges: (weight, row, column), with a positive weight and at most one edge for each pair.
    """
    assignment = {row: column for _, row, column in edges}
    if len(assignment) < len(edges):
        assignment = _select_heaviest_edges(edges)
    if len(set(assignment.values())) == len(assignment):  # every row can have its heaviest edge, as in most frames
        return assignment
    assignment = {}
    for component in _split_components(edges):
        assignment.update(_solve_component(component))
    return assignment


def _select_heaviest_edges(edges: Sequence[tuple[float, Row, Column]]) -> dict[Row, Column]:
    return {row: column for _, row, column in sorted(edges, key=_get_weight)}


def _split_components(edges: Sequence[tuple[float, Row, Column]]) -> Iterator[list[tuple[float, Row, Column]]]:
    """Yield the edges of each connected component."""
    edges_by_row: dict[Row, list[tuple[float, Row, Column]]] = {}
    rows_by_column: dict[Column, list[Row]] = {}
    for edge in edges:
        edges_by_row.setdefault(edge[1], []).append(edge)
        rows_by_column.setdefault(edge[2], []).append(edge[1])
    for start_row in list(edges_by_row):
        if component := edges_by_row.pop(start_row, None):
            for _, _, column in component:  # breadth-first: the list grows during the iteration
                for row in rows_by_column.pop(column, ()):
                    component += edges_by_row.pop(row, ())
            yield component


def _solve_component(edges: list[tuple[float, Row, Column]]) -> dict[Row, Column]:
    columns = list(dict.fromkeys(column for _, _, column in edges))
    if len(columns) == 1:
        _, row, column = max(edges, key=_get_weight)
        return {row: column}
    best_columns = _select_heaviest_edges(edges)
    if len(set(best_columns.values())) == len(best_columns):
        return best_columns
    from scipy.optimize import linear_sum_assignment  # slow to import, and many sessions never need it

    rows = list(best_columns)
    weight_by_pair = {(row, column): weight for weight, row, column in edges}
    weights = [[weight_by_pair.get((row, column), 0.0) for column in columns] for row in rows]
    pairs = zip(*linear_sum_assignment(weights, maximize=True), strict=True)
    return {rows[i]: columns[j] for i, j in pairs if weights[i][j]}
