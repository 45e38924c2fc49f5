// Notifications over the map: each change as it is confirmed, with the rules that alert on it, and ongoing alerts.

import { get } from "../api.js";
import { $, setChildren, h } from "../dom.js";
import { pollForever } from "../polling.js";
import { state, updateState, subscribe } from "../state.js";
import { selectNode } from "../scene-graph.js";

const POLL_MS = 1000;
const MAX_SHOWN = 4;
const MAX_KEPT_CHANGES = 500;

const panel = h("div", { id: "alerts", role: "log", ariaLabel: "Alerts" });
const dismissedKeys = new Set();
let feed = { offset: null, changes: [], ongoing: [] };
let renderedSignature;

function dismissNotifications(notifications) {
  for (const { key } of notifications) dismissedKeys.add(key);
  renderNotifications();
}

function showObject(id) {
  updateState({ at: null });
  selectNode(id);
  updateState({ imageRequest: { id, changeTime: Infinity } });
}

function renderNotification(notification) {
  const { kind, id, summary, rules } = notification;
  return h(
    `div.notification.${kind}`,
    {},
    h("button.summary", { onclick: () => showObject(id) }, rules.length > 0 && h("b", {}, rules.join(", ")), summary),
    h("button.close", { ariaLabel: "Dismiss", onclick: () => dismissNotifications([notification]) }, "×"),
  );
}

/** A rule's alerts precede other changes, and each group is newest first. */
function renderNotifications() {
  const notifications = [...feed.ongoing, ...feed.changes]
    .filter(({ key, id }) => !dismissedKeys.has(key) && state.rows.objects.has(id))
    .reverse()
    .sort((a, b) => Math.sign(b.rules.length) - Math.sign(a.rules.length));
  const signature = JSON.stringify(notifications.map(({ key }) => key));
  if (signature === renderedSignature) return;
  renderedSignature = signature;
  const dismissAll = () => dismissNotifications(notifications);
  setChildren(
    panel,
    notifications.slice(0, MAX_SHOWN).map(renderNotification),
    notifications.length > 1 && h("button.chip", { onclick: dismissAll }, `Dismiss all ${notifications.length}`),
  );
}

async function pollAlerts() {
  // The header reports a failing server, and the next poll resumes from the same offset.
  const update = state.rows && (await get("page/alerts", { after: feed.offset }).catch(() => null));
  if (!update) return;
  feed = { ...update, changes: [...feed.changes, ...update.changes].slice(-MAX_KEPT_CHANGES) };
  panel.dataset.offset = feed.offset;
  renderNotifications();
}

$("main").append(panel);
subscribe(["rows"], renderNotifications);
pollForever(pollAlerts, POLL_MS);
