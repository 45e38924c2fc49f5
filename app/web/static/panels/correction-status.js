// The bar that shows either the rejected corrections, the unsaved ones, or the last saved one with Undo.

import { submitUndo } from "../correction-queue.js";
import { $, setChildren, h, renderError } from "../dom.js";
import { formatCount } from "../format.js";
import { state, updateState, subscribe } from "../state.js";

const statusBar = $("#undo");

const renderDismissButton = (values) => h("button", { ariaLabel: "Dismiss", onclick: () => updateState(values) }, "×");

function renderStatus() {
  const { correctionErrors, pendingCorrections, undoStack, connectionError, scene } = state;
  if (correctionErrors.length) {
    const errors = correctionErrors.map((message) => renderError({ message }));
    return [h("div", {}, errors), renderDismissButton({ correctionErrors: [] })];
  }
  if (pendingCorrections.length) {
    if (!connectionError) return "Saving…";
    return `${formatCount(pendingCorrections.length, "correction")} not yet saved. Retrying…`;
  }
  const lastSaved = undoStack.findLast((correction) => correction.scene === scene);
  if (!lastSaved) return null;
  return [
    lastSaved.summary,
    h("button.link", { onclick: () => submitUndo(lastSaved) }, "Undo"),
    renderDismissButton({ undoStack: undoStack.filter((correction) => correction.scene !== scene) }),
  ];
}

subscribe(["correctionErrors", "pendingCorrections", "undoStack", "connectionError", "scene"], () => {
  const content = renderStatus();
  statusBar.hidden = !content;
  setChildren(statusBar, content);
});
// Closing the tab would discard the queue.
addEventListener("beforeunload", (event) => state.pendingCorrections.length && event.preventDefault());
