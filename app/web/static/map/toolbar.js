// The map's toolbar: floor selection, camera controls and layer visibility.

import { $, setChildren, h } from "../dom.js";
import { state, updateState, subscribe } from "../state.js";
import { getFloors } from "../scene-graph.js";
import { camera, fitAll } from "./map.js";

const LAYER_NAMES = ["rooms", "surfaces", "places", "path", "objects", "changes", "zones"];
const MAX_CUT_HEIGHT_M = 3; // at which nothing is cut

const renderToggle = (text, isPressed, onclick) => h("button", { ariaPressed: String(isPressed), onclick }, text);

function renderFloorButtons() {
  const levels = getFloors().map((floor) => floor.level);
  const signature = `${levels.length} ${state.level}`;
  if ($("#floors").dataset.signature === signature) return;
  $("#floors").dataset.signature = signature;
  $("#floors").hidden = levels.length < 2;
  setChildren(
    $("#floors"),
    levels.map((level) => renderToggle(`Floor ${level}`, level === state.level, () => updateState({ level }))),
  );
}

function renderLayerButtons() {
  const toggleLayer = (name) => updateState({ hiddenLayers: state.hiddenLayers.symmetricDifference(new Set([name])) });
  setChildren(
    $("#layers"),
    LAYER_NAMES.map((name) => renderToggle(name, !state.hiddenLayers.has(name), () => toggleLayer(name))),
  );
}

const cutSlider = h("input", { type: "range", min: 0.2, max: MAX_CUT_HEIGHT_M, step: 0.1, value: state.cutHeight });
const cutGroup = h("label.group", { title: "Hides the dense map above a height", hidden: true }, "Cut", cutSlider);
cutSlider.oninput = () => updateState({ cutHeight: cutSlider.value < MAX_CUT_HEIGHT_M ? +cutSlider.value : 1e6 });
$("#toolbar").append(cutGroup);
subscribe(["mappedCells"], () => (cutGroup.hidden = !state.mappedCells.size));

$("#fit").onclick = () => {
  camera.isUserControlled = false;
  fitAll();
};
$("#tilt").onclick = () => updateState({ isPlanView: !state.isPlanView });
subscribe(["isPlanView"], () => {
  $("#tilt").ariaPressed = String(!state.isPlanView);
  fitAll({ tilted: !state.isPlanView, animate: !state.isRestoring });
});
subscribe(["view"], renderFloorButtons);
subscribe(["hiddenLayers"], renderLayerButtons);
renderLayerButtons();
