import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenemem.cypher.client import GraphClient
from scenemem.cypher.guard import MAX_ROWS, TIMEOUT_S, GuardedQuery, LimitError, QueryCancelledError, RefusedError
from scenemem.cypher.query_screening import screen_query
from scenemem.cypher.retry import call_with_retry
from scenemem.cypher.watchdog import Watchdog, WatchdogConfig
from scenemem.errors import SceneMemError
from scenemem.memory.server import ExternalServer, LocalServer

UNINTERRUPTIBLE_QUERY = (
    "RETURN reduce(s = 0, a IN range(1, 999999) | s + reduce(t = 0, b IN range(1, 999999) | t + b % a))"
)
FORBIDDEN_READS = [
    "LOAD CSV FROM 'file:///no-such.csv' AS x RETURN x",
    "load/* */csv WITH HEADERS FROM 'file:///no-such.csv' AS x RETURN x",
    "\\u004cOAD\u00a0CSV FROM 'file:///no-such.csv' AS x RETURN x",
    "// a comment that ends early \\u000a LOAD CSV FROM 'file:///no-such.csv' AS x RETURN x",
    "CALL dbms.components() YIELD name AS x RETURN x",
    "CALL `dbms` . /**/ `components`() YIELD name AS x RETURN x",
    "RETURN apoc.cypher.runFirstColumnSingle('RETURN 1', {}) AS x",
    "RETURN [1][..`apoc.version`()] AS x",
    "USE system RETURN 1 AS x",
    "USE (system) RETURN 1 AS x",
    "SHOW SETTINGS YIELD name AS x RETURN x",
]
NESTING_TEMPLATES = [
    "{}",
    "CYPHER 5 runtime=slotted PROFILE {}",
    "WITH 'it\\'s' AS `a``'`, \"\\\\\" AS b {}",
    "RETURN CASE WHEN true THEN [i IN [1] | COLLECT {{ {} }}] END",
    "RETURN 1 AS x UNION {}",
]


def run_guarded(graph, query, parameters=None, max_rows=MAX_ROWS, timeout_s=TIMEOUT_S, **options):
    return call_with_retry(GuardedQuery(graph, query, parameters, max_rows, timeout_s, **options).execute)


@pytest.fixture(scope="module")
def graph(memory):
    return memory.store.graph


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("RETURN 'LOAD CSV; CREATE (n) // DELETE' AS v", "LOAD CSV; CREATE (n) // DELETE"),
        ("// DELETE it's\nRETURN /* CALL dbms.x() */ 1 AS `SHOW USERS`;", 1),
        ("WITH 1 AS call, 2 AS show, 3 AS use WITH call AS load, show AS csv, use RETURN load + csv + use AS set", 6),
        ("WITH {call: 4} AS use RETURN use.call ORDER BY use.call DESC", 4),
        ("WITH 1 AS a CALL (a) { RETURN a + 1 AS b } RETURN b", 2),
        ("RETURN point.distance(point({x: 0, y: 0}), point({x: 3, y: 4}))", 5),
        ("CALL db.labels() YIELD label RETURN count(*) >= 0", True),
        ("RETURN 'C:\\\\users \\u00e9 \\\\u0027'", "C:\\users é \\u0027"),
        ("CYPHER runtime=slotted PROFILE RETURN 7", 7),
    ],
)
def test_valid_query_runs_before_and_after_approval_is_cached(graph, query, value):
    for _ in range(2):
        assert [list(row.values()) for row in run_guarded(graph, query)] == [[value]]


@pytest.mark.parametrize("clause", FORBIDDEN_READS)
def test_forbidden_read_is_refused_in_any_context(graph, clause):
    for template in NESTING_TEMPLATES:
        with pytest.raises(RefusedError):
            run_guarded(graph, template.format(clause))


@pytest.mark.parametrize(
    "query",
    [
        "CREATE (:Scratch)",
        "MATCH (n:Scratch) SET n.label = 'x'",
        "PROFILE MATCH (n:Scratch) DETACH DELETE n",
        "MATCH (n:Scratch) CALL (n) { DELETE n } IN TRANSACTIONS",
        "WITH 1 AS one FOREACH (i IN [one] | INSERT (:Scratch))",
    ],
)
def test_write_refusal_suggests_corrections(graph, query):
    with pytest.raises(RefusedError, match="correction"):
        run_guarded(graph, query)


@given(st.text("'\"`\\/*\n u0"), st.text(max_size=20))
def test_keywords_in_string_literals_are_allowed(graph, special_characters, text):
    text = f"{special_characters}LOAD CSV {text}"
    literal = text.replace("\\", "\\\\").replace("'", "\\'")
    assert run_guarded(graph, f"RETURN '{literal}' AS text") == [{"text": text}]


@pytest.mark.parametrize(
    ("query", "parameters", "message"),
    [
        (" // nothing", None, "empty"),
        ("MATCH (n RETURN n", None, r"line 1, column 10\)"),
        ("RETURN 1; RETURN 2", None, "one statement"),
        ("RETURN $x", None, "Expected parameter"),
        ("RETURN $x", {"x": object()}, "cannot be converted"),
        ("RETURN $x", [1], "names to values"),
        ("RETURN 1" + " " * 100_000, None, "characters, over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_query_raises_descriptive_error(graph, query, parameters, message):
    with pytest.raises(SceneMemError, match=message):
        run_guarded(graph, query, parameters)


def test_explain_returns_query_plan(graph):
    assert screen_query("explain MATCH (n) RETURN n").is_explain
    assert any("AllNodesScan" in row["plan"] for row in run_guarded(graph, "explain MATCH (n) RETURN n"))


def test_row_limit_raises_instead_of_truncating(graph):
    assert len(run_guarded(graph, "UNWIND range(1, 6000) AS n RETURN n", max_rows=6000)) == 6000
    with pytest.raises(LimitError, match="more than 6,000 rows"):
        run_guarded(graph, "UNWIND range(1, 2000000000) AS n RETURN n", max_rows=6000)


def test_time_and_memory_limits_apply_without_server_restart(graph):
    address = graph.server.ensure_running()
    with pytest.raises(LimitError, match=r"after 0\.3 s"):
        run_guarded(graph, "UNWIND range(1, 999999) AS a UNWIND range(1, 999999) AS b RETURN sum(a % b)", timeout_s=0.3)
    with pytest.raises(LimitError, match="memory"):
        run_guarded(graph, "UNWIND range(1, 2000000000) AS a RETURN size(collect(toString(a)))")
    assert graph.server.get_running_address() == address


def test_watchdog_aborts_query_that_exhausts_client_memory(memory):
    watchdog = Watchdog(WatchdogConfig(max_rss_growth_bytes=20 * 2**20))
    graph = GraphClient(ExternalServer(memory.server.ensure_running()))
    with pytest.raises(LimitError, match="memory"):
        run_guarded(graph, "UNWIND range(1, 5000) AS n RETURN range(1000, 9000)", watchdog=watchdog)


def test_watchdog_aborts_uninterruptible_expression(tmp_path):
    server = LocalServer(tmp_path)
    private, external = GraphClient(server), GraphClient(ExternalServer(server.ensure_running()))
    try:
        run_guarded(external, f"EXPLAIN {UNINTERRUPTIBLE_QUERY}")
        threading.Timer(1, (cancel_event := threading.Event()).set).start()
        with pytest.raises(QueryCancelledError):
            run_guarded(external, UNINTERRUPTIBLE_QUERY, timeout_s=3600, cancel_event=cancel_event)
        for graph in (external, private):
            assert server.get_running_address(), "only a private server may be restarted"
            run_guarded(graph, f"EXPLAIN {UNINTERRUPTIBLE_QUERY}")
            with pytest.raises(LimitError, match="stopped after"):
                run_guarded(graph, UNINTERRUPTIBLE_QUERY, timeout_s=1)
        assert run_guarded(private, "RETURN 1 AS one") == [{"one": 1}]
        assert private.generation == 2
    finally:
        private.close()
        server.stop()
