from hypothesis import given
from hypothesis import strategies as st

from scenemem.agents.explorer.inverse_perspective import ProjectedNodes
from scenemem.agents.explorer.node_votes import NodeVotes
from scenemem.memory.events import Candidate

CANDIDATES = st.builds(
    lambda x, kind: Candidate(position=(x / 4, 0.0, 0.0), kind=kind),
    st.integers(0, 10),
    st.sampled_from(["normal", "room_entry"]),
)


@given(st.lists(st.lists(CANDIDATES, max_size=3), max_size=6))
def test_door_positions_follow_the_votes_of_later_surveys(surveys):
    votes, detected_positions = NodeVotes(0.7), set()
    for candidates in surveys:
        votes.add_nodes(ProjectedNodes(candidates, [], []))
        detected_positions |= {candidate.position for candidate in candidates if candidate.kind == "room_entry"}
        assert set(votes.get_door_positions()) == set(filter(votes.is_door, detected_positions))
