// The map's orbit camera.

import { state } from "../state.js";
import { computeBoxCorners } from "../scene-graph.js";

const TILTED_ANGLES = { rotationX: 54, rotationOrbit: -14 };
const TOP_DOWN_ANGLES = { rotationX: 89.9, rotationOrbit: 0 };
const LIMITS = { minRotationX: 15, maxRotationX: 89.9, minZoom: -8, maxZoom: 10 };
const MAX_FIT_ZOOM = 7; // 128 pixels per metre
export const MAX_FIT_POINTS = 2000; // more are replaced by their bounding box, which is faster to fit
const MARGIN_PX = 40;
const TOOLBAR_HEIGHT_PX = 44;
const TRANSITION_MS = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 500;
const PROJECTION = { orbitAxis: "Z", fovy: 16 };

export const orbitView = new deck.OrbitView({ ...PROJECTION, controller: { dragMode: "pan", inertia: 250 } });

export class Camera {
  pose = { target: [0, 0, 0], zoom: 5, ...TILTED_ANGLES, ...LIMITS }; // during a transition, the final pose
  isUserControlled = false; // while false, the camera refits as the scene grows

  constructor(renderer, element) {
    Object.assign(this, { renderer, element });
    renderer.setProps({
      viewState: this.pose,
      onViewStateChange: ({ viewState, interactionState }) => {
        const { isPanning, isRotating, isZooming } = interactionState;
        const isUserInput = isPanning || isRotating || isZooming;
        if (isUserInput) Object.assign(this, { pose: this.anchorToFloor(viewState), isUserControlled: true });
        renderer.setProps({ viewState: isUserInput ? this.pose : viewState });
      },
    });
  }

  /** Returns an equivalent pose with its target on the floor. Panning lifts the target, which would skew zooming. */
  anchorToFloor(pose) {
    const [pitch, yaw, halfFov] = [pose.rotationX, pose.rotationOrbit, PROJECTION.fovy / 2].map(
      (degrees) => (degrees * Math.PI) / 180,
    );
    const forward = [Math.sin(yaw) * Math.cos(pitch), Math.cos(yaw) * Math.cos(pitch), -Math.sin(pitch)];
    const distance = this.element.clientHeight / 2 ** pose.zoom / (2 * Math.tan(halfFov));
    const offset = Math.max((pose.target[2] - (state.view?.floorZ ?? 0)) / Math.sin(pitch), -distance / 2);
    const target = pose.target.map((axis, i) => axis + offset * forward[i]);
    return { ...pose, target, zoom: pose.zoom - Math.log2(1 + offset / distance) };
  }

  createViewport(pose = this.pose) {
    return new deck.OrbitViewport({
      ...pose,
      ...PROJECTION,
      width: this.element.clientWidth,
      height: this.element.clientHeight,
    });
  }

  /** Returns the [x, y] at which the ray through a pixel meets the floor, to the centimetre. */
  unprojectToFloor(x, y) {
    const viewport = this.renderer.getViewports()[0];
    const [start, end] = [viewport.cameraPosition, viewport.unproject([x, y])];
    const fraction = (state.view.floorZ - start[2]) / (end[2] - start[2]);
    return [0, 1].map((axis) => +(start[axis] + fraction * (end[axis] - start[axis])).toFixed(2));
  }

  /** Returns the bounding box of `positions` in screen pixels. */
  getScreenBounds(positions, pose) {
    const viewport = this.createViewport(pose);
    const [min, max] = [
      [Infinity, Infinity],
      [-Infinity, -Infinity],
    ];
    for (const position of positions) {
      const pixel = viewport.project(position.slice(0, 3));
      for (const axis of [0, 1])
        [min[axis], max[axis]] = [Math.min(min[axis], pixel[axis]), Math.max(max[axis], pixel[axis])];
    }
    return { viewport, min, max };
  }

  areVisible(positions, occludedPx) {
    const { viewport, min, max } = this.getScreenBounds(positions, this.pose);
    const edgePx = MARGIN_PX / 2;
    return (
      Math.min(...min) > edgePx && max[0] < viewport.width - occludedPx - edgePx && max[1] < viewport.height - edgePx
    );
  }

  /** Fits `positions` in the viewport. `occludedPx` is the width of the overlay on the map's right side. */
  fitBounds(positions, { occludedPx = 0, tilted, animate = true, maxZoom = MAX_FIT_ZOOM } = {}) {
    if (!positions.length) return;
    if (positions.length > MAX_FIT_POINTS) positions = computeBoxCorners(positions);
    const angles = tilted === undefined ? {} : tilted ? TILTED_ANGLES : TOP_DOWN_ANGLES;
    const { rotationX, rotationOrbit } = { ...this.pose, ...angles };
    const pose = { ...LIMITS, rotationX, rotationOrbit, target: positions[0].slice(0, 3), zoom: LIMITS.minZoom };
    // A second pass corrects the error from perspective.
    for (let pass = 0; pass < 2; pass++) {
      const { viewport, min, max } = this.getScreenBounds(positions, pose);
      const availablePx = [viewport.width - occludedPx, viewport.height - TOOLBAR_HEIGHT_PX].map((side) =>
        Math.max(side - 2 * MARGIN_PX, MARGIN_PX),
      );
      const fitZoom =
        pose.zoom + Math.log2(Math.min(...availablePx.map((side, axis) => side / (max[axis] - min[axis]))));
      const zoom = Math.min(fitZoom, maxZoom);
      const centre = [occludedPx, -TOOLBAR_HEIGHT_PX].map(
        (px, axis) => (min[axis] + max[axis] + px * 2 ** (pose.zoom - zoom)) / 2,
      );
      Object.assign(pose, { zoom, target: viewport.unproject(centre) });
    }
    const transitionInterpolator = new deck.LinearInterpolator(["target", "zoom", "rotationX", "rotationOrbit"]);
    const transitionEasing = (t) => t * t * (3 - 2 * t);
    this.pose = this.anchorToFloor(pose);
    this.renderer.setProps({
      viewState: {
        ...this.pose,
        transitionDuration: animate ? TRANSITION_MS : 0,
        transitionInterpolator,
        transitionEasing,
      },
    });
  }
}
