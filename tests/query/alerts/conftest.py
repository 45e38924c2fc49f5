import pytest

from scenemem.query.alerts import AlertConfig, AlertService
from tests.support.webhook_receiver import run_webhook_receiver


@pytest.fixture
def create_alerts(memory):
    """Return a factory of services, each like that of a new process. By default a session ends when it is appended."""

    def create_service(source=memory, /, **options):
        defaults = {"min_idle_s": 0, "idle_gap_factor": 0, "initial_backoff_s": 0.01, "rule_reload_interval_s": 0.02}
        return AlertService(source.store, lambda: source.lookup, AlertConfig(**defaults | options))

    yield create_service
    for status in memory.alerts.list_rules():
        memory.alerts.remove_rule(status.rule.name)


@pytest.fixture
def alerts(create_alerts):
    return create_alerts()


@pytest.fixture
def receiver():
    with run_webhook_receiver() as server:
        yield server
