// A deck.gl layer for the dense map's tiles. It draws one vertex per point, where PointCloudLayer instances a triangle.

export const VERTEX_BYTES = 28; // VERTEX_DTYPE in map_history.py
export const FIELD_OFFSETS = { position: 0, interval: 12, color: 20, normal: 24 };
export const NEVER = 2 ** 32 - 1; // the end of an open interval, in Unix seconds
const FIELD_FORMATS = { position: "float32x3", interval: "uint32x2", color: "unorm8x4", normal: "snorm8x4" };
const POINT_OVERLAP = 1.6; // diameter / spacing, so that a surface has no holes

const tileModule = {
  name: "tile",
  vs: `layout(std140) uniform tileUniforms {
  mat4 matrix;
  vec3 camera;
  float sizePx;
  float maxZ;
  highp uint time;
} tile;
`,
  uniformTypes: { matrix: "mat4x4<f32>", camera: "vec3<f32>", sizePx: "f32", maxZ: "f32", time: "u32" },
};

// A surface that faces away is culled, so that the near walls and the ceiling do not occlude a room.
const VERTEX_SHADER = `#version 300 es
in vec3 position;
in uvec2 interval;
in vec4 color; // RGB and transparency
in vec4 normal;
out vec4 vColor;

void main() {
  bool isShown = interval.x <= tile.time && tile.time < interval.y && position.z <= tile.maxZ
    && dot(normal.xyz, normalize(tile.camera - position)) > -0.2;
  gl_Position = isShown ? tile.matrix * vec4(position, 1.0) : vec4(2.0, 2.0, 2.0, 1.0);
  gl_PointSize = max(tile.sizePx / gl_Position.w, 1.0);
  vColor = vec4(color.rgb, 1.0 - color.a);
}
`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
in vec4 vColor;
out vec4 fragColor;

void main() {
  if (length(gl_PointCoord - 0.5) > 0.55) discard;
  fragColor = vColor;
}
`;

/** Returns the column-major `matrix` for positions relative to `origin`. In float32 this would lose precision. */
const translateMatrix = (matrix, [x, y]) =>
  Array.from(matrix, (value, i) => (i < 12 ? value : value + matrix[i - 12] * x + matrix[i - 8] * y));

/** Properties: `tiles` of {origin: [x, y], spacing, bytes}, `time` in Unix milliseconds or null, and `maxZ`. */
export class PointLayer extends deck.Layer {
  static layerName = "PointLayer";
  static defaultProps = { tiles: [], time: null, maxZ: 1e9 };

  initializeState() {
    const attributes = Object.entries(FIELD_OFFSETS).map(([attribute, byteOffset]) => {
      return { attribute, byteOffset, format: FIELD_FORMATS[attribute] };
    });
    const model = new luma.Model(this.context.device, {
      id: this.props.id,
      ...this.getShaders({ vs: VERTEX_SHADER, fs: FRAGMENT_SHADER, modules: [tileModule] }),
      topology: "point-list",
      isInstanced: false,
      bufferLayout: [{ name: "vertices", byteStride: VERTEX_BYTES, attributes }],
    });
    this.setState({ model, buffers: new Map() });
  }

  updateState() {
    const [{ buffers }, { tiles }] = [this.state, this.props];
    for (const [tile, buffer] of buffers) if (!tiles.includes(tile) && buffers.delete(tile)) buffer.destroy();
    for (const tile of tiles)
      if (!buffers.has(tile)) buffers.set(tile, this.context.device.createBuffer({ data: tile.bytes }));
  }

  finalizeState(context) {
    super.finalizeState(context);
    for (const buffer of this.state.buffers.values()) buffer.destroy();
  }

  draw({ renderPass, shaderModuleProps }) {
    const [{ model, buffers }, { viewport }] = [this.state, this.context];
    const [x, y, z] = viewport.cameraPosition;
    const pixelsPerMetre = 2 ** viewport.zoom * viewport.focalDistance * shaderModuleProps.project.devicePixelRatio;
    const time = Math.max(Math.min(Math.floor((this.props.time ?? Infinity) / 1000), NEVER - 1), 0);
    for (const [{ origin, spacing, bytes }, vertices] of buffers) {
      const matrix = translateMatrix(viewport.viewProjectionMatrix, origin);
      const [camera, sizePx] = [[x - origin[0], y - origin[1], z], POINT_OVERLAP * spacing * pixelsPerMetre];
      model.shaderInputs.setProps({ tile: { matrix, camera, sizePx, time, maxZ: this.props.maxZ } });
      model.setAttributes({ vertices });
      model.setVertexCount(bytes.length / VERTEX_BYTES);
      model.draw(renderPass);
    }
  }
}
