"""Alerts: a durable feed of confirmed changes, its followers, and rules that post to webhooks."""

from scenemem.query.alerts.config import AlertConfig
from scenemem.query.alerts.follower import ChangeFollower
from scenemem.query.alerts.notifications import ConfirmedChange
from scenemem.query.alerts.rules import AlertRule, RuleStatus
from scenemem.query.alerts.service import AlertService

__all__ = ["AlertConfig", "AlertRule", "AlertService", "ChangeFollower", "ConfirmedChange", "RuleStatus"]
