// The list of forgotten objects, each of which can be restored. It loads only while it is expanded.

import { get, coalesceCalls } from "../api.js";
import { submitCorrection } from "../correction-queue.js";
import { $, setChildren, h, renderHint, renderError } from "../dom.js";
import { joinFields, formatPosition, formatTime } from "../format.js";
import { state, subscribe } from "../state.js";

const details = $("#forgotten");
const panel = $("#forgotten > div");
let renderedSignature;

function renderObject({ id, label, room, position, time, source }) {
  const name = label ?? id;
  const restore = () =>
    submitCorrection({
      request: { action: "restore", id },
      id,
      task: `restore “${name}”`,
      summary: `Restored “${name}”`,
    });
  return h(
    "div.entry",
    { title: id },
    h(
      "span.description",
      {},
      h("b", {}, name),
      h("small", {}, joinFields(room, position && formatPosition(position))),
      h("small", {}, joinFields(formatTime(time), source !== "user" && `by ${source}`)),
    ),
    state.writable && h("button.link", { onclick: restore }, "Restore"),
  );
}

const loadObjects = coalesceCalls(async () => {
  details.hidden = !state.rows;
  if (details.hidden || !details.open) return;
  const objects = await get("forgotten").catch((error) => error);
  const signature = JSON.stringify([objects.message ?? objects, state.writable]);
  if (signature === renderedSignature) return;
  renderedSignature = signature;
  if (objects instanceof Error) setChildren(panel, renderError(objects));
  else setChildren(panel, objects.length ? objects.map(renderObject) : renderHint("Nothing is forgotten."));
});

details.ontoggle = loadObjects;
subscribe(["rows", "writable", "reconnectCount"], loadObjects);
