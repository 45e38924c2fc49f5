"""The sparse assignment solver, against exhaustive search."""

from hypothesis import given
from hypothesis import strategies as st

from scenemem.memory.fold.tracking.assignment import solve_assignment
from tests.support.events import make_detection, make_frames


def find_best_total(weights):
    if not weights:
        return 0
    ((row, column), weight), *others = weights.items()
    compatible = {pair: value for pair, value in others if pair[0] != row and pair[1] != column}
    return max(weight + find_best_total(compatible), find_best_total(dict(others)))


@given(st.dictionaries(st.tuples(st.integers(0, 4), st.integers(0, 4)), st.integers(1, 9), max_size=12))
def test_assignment_is_one_to_one_and_has_the_largest_total(weights):
    assignment = solve_assignment([(weight, row, column) for (row, column), weight in weights.items()])
    assert len(set(assignment.values())) == len(assignment)
    assert sum(weights[pair] for pair in assignment.items()) == find_best_total(weights)


def test_shifted_pair_keeps_both_tracks_although_the_nearest_match_is_wrong(fold):
    def make_mugs(offset_m):
        return [make_detection("mug", (x + offset_m, 0, 1)) for x in (1, 1.3)]

    fold.append_events("mon", make_frames(3, *make_mugs(0)) + make_frames(1, *make_mugs(0.16)))
    assert [row.detections for row in fold.objects] == [4, 4]
