import numpy as np
import pytest

from scenemem.agents.evaluation.results_file import ResultsFile, summarise_results
from scenemem.errors import SceneMemError


def test_file_cut_at_any_byte_keeps_its_complete_records_and_accepts_more(tmp_path):
    results_file = ResultsFile(tmp_path / "results.jsonl", {"real": True})
    written = [results_file.add_result("house", episode, "full", {"sr": 1.0}) for episode in "ab"]
    content = results_file.path.read_bytes()
    for length in range(len(content) + 1):
        results_file.path.write_bytes(content[:length])
        expected = written[: content[: length + 1].count(b"\n")]
        assert list(results_file.read_results().values()) == expected
        if length % 20 == 0 or content[length : length + 1] == b"\n":
            added = results_file.add_result("house", "c", "full", {"sr": 0.0})
            assert list(results_file.read_results().values()) == [*expected, added]


@pytest.mark.parametrize("text", ["notes", "notes\n", '{"sr": 1}'])
def test_other_file_is_rejected_and_unchanged(tmp_path, text):
    (path := tmp_path / "notes.txt").write_text(text)
    with pytest.raises(SceneMemError, match="not a file of episode results"):
        ResultsFile(path).read_results()
    assert path.read_text() == text


def test_gain_uses_only_shared_episodes_and_cancels_their_difficulty():
    rng, add_result = np.random.default_rng(0), ResultsFile().add_result
    results = [
        add_result(f"house {index % 5}", str(index), row, {"spl": spl + gain})
        for index, spl in enumerate(rng.uniform(0, 0.8, 20))
        for row, gain in (("base", 0), ("full", 0.1))
    ]
    results.append(add_result("house 0", "unpaired", "full", {"spl": 0}))
    comparisons = [("full", "base"), ("remembered", "full")]
    table = summarise_results(results, ["base", "full", "remembered"], comparisons)
    assert {title: row["episodes"]["mean"] for title, row in table.items()} == {
        "base": 20,
        "full": 21,
        "full - base": 20,
    }
    assert table["full - base"]["spl"] == {"mean": 0.1, "low": 0.1, "high": 0.1}
    assert summarise_results(results[::-1], ["base", "full"], comparisons) == table
