// The query image for search: dropped anywhere on the page, pasted, or chosen in a file dialog.

import { $, setChildren, h } from "../dom.js";
import { state, updateState, subscribe } from "../state.js";

const MAX_UNSCALED_BYTES = 2 ** 20;
const SCALED_WIDTH_PX = 640; // more than the server's models use
const MAX_UPLOAD_BYTES = 32 * 2 ** 20; // the server's limit
const fileInput = $("#photo input");
const uploadByFile = new WeakMap();
const hasFiles = (event) => event.dataTransfer.types.includes("Files");

async function downscaleImage(file) {
  const bitmap = await createImageBitmap(file, { resizeWidth: SCALED_WIDTH_PX, resizeQuality: "high" });
  const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  return canvas.convertToBlob();
}

/** Resolves to the blob to upload for `file`. The server may read a format that the browser cannot downscale. */
export async function getImageUpload(file) {
  if (!file.size) throw new Error(`${file.name} is empty.`);
  if (file.size <= MAX_UNSCALED_BYTES) return file;
  if (!uploadByFile.has(file)) uploadByFile.set(file, await downscaleImage(file).catch(() => file));
  if (uploadByFile.get(file).size <= MAX_UPLOAD_BYTES) return uploadByFile.get(file);
  throw new Error(`${file.name} is over ${MAX_UPLOAD_BYTES / 2 ** 20} MiB, and is not a JPEG, PNG or WebP image.`);
}

function setQueryImage(event, [photo]) {
  if (!photo) return;
  event.preventDefault();
  updateState({ tab: "find", search: "", photo });
}

fileInput.onchange = (event) => {
  setQueryImage(event, fileInput.files);
  fileInput.value = "";
};
addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
addEventListener("drop", (event) => setQueryImage(event, event.dataTransfer.files));
addEventListener("paste", (event) => state.tab === "find" && setQueryImage(event, event.clipboardData.files));
subscribe(["photo"], () => {
  const onclick = () => updateState({ photo: null });
  setChildren(
    $("#query-image"),
    state.photo && h("button.chip", { title: "Drop the photo", onclick }, `Like ${state.photo.name} ×`),
  );
});
