// The dense map's quadtree, and the selection of its tiles by screen-space error under a point budget.

const MAX_ROOT_COUNT = 4; // unless the top level has more

/** Returns the root nodes over `submaps`. A node's version changes with that of any submap below it. */
export function buildQuadtree(submaps, { side, voxel_size, max_level }) {
  const createNode = (level, x, y, parts) => ({
    ...{ key: `${level} ${x} ${y}`, level, x, y, side: side * 2 ** level, spacing: voxel_size * 2 ** level },
    children: level ? parts : [],
    version: parts.map((part) => part.version).join(""),
    min_z: Math.min(...parts.map((part) => part.min_z)),
    max_z: Math.max(...parts.map((part) => part.max_z)),
  });
  let nodes = submaps.map((submap) => createNode(0, submap.x, submap.y, [submap]));
  nodes.sort((a, b) => a.x - b.x || a.y - b.y);
  for (let level = 1; level <= max_level && nodes.length > MAX_ROOT_COUNT; level++) {
    const groups = Map.groupBy(nodes, ({ x, y }) => `${x >> 1} ${y >> 1}`).values();
    nodes = Array.from(groups, (group) => createNode(level, group[0].x >> 1, group[0].y >> 1, group));
  }
  return nodes;
}

/** Returns the on-screen spacing of a node's nearest points in pixels, or 0 if it is outside the view frustum. */
function getSpacingPx({ x, y, side, spacing, min_z, max_z }, { viewProjectionMatrix: m, zoom, focalDistance }) {
  let [sharedOutcode, minDepth] = [0b11111, Infinity];
  for (let corner = 0; corner < 8; corner++) {
    const [px, py, pz] = [(x + (corner & 1)) * side, (y + ((corner >> 1) & 1)) * side, corner & 4 ? max_z : min_z];
    const [u, v, w] = [0, 1, 3].map((row) => m[row] * px + m[row + 4] * py + m[row + 8] * pz + m[row + 12]);
    sharedOutcode &= (u < -w) | ((u > w) << 1) | ((v < -w) << 2) | ((v > w) << 3) | ((w < 0) << 4);
    minDepth = Math.min(minDepth, w);
  }
  return sharedOutcode ? 0 : (spacing * 2 ** zoom * focalDistance) / Math.max(minDepth, 1e-3);
}

/**
 * Refines the coarsest-looking tile first. A tile is replaced only once all its visible children are loaded.
 * `getPointCount` returns undefined for a node that is not loaded.
 * Returns the nodes to draw, and all that the view needs, most urgent first.
 */
export function selectTiles(roots, viewport, getPointCount, { pointBudget, maxTileCount, maxSpacingPx }) {
  const findVisible = (nodes) =>
    nodes.map((node) => ({ node, spacingPx: getSpacingPx(node, viewport) })).filter(({ spacingPx }) => spacingPx);
  const sortQueue = () => queue.sort((a, b) => b.spacingPx - a.spacingPx);
  const [queue, drawn, needed] = [findVisible(roots), new Set(), []];
  let total = 0;
  for (const { node } of sortQueue().slice(0, maxTileCount)) {
    needed.push(node);
    if ((total += getPointCount(node) ?? 0) > pointBudget) break;
    if (getPointCount(node) !== undefined) drawn.add(node);
  }
  while (queue.length) {
    const { node, spacingPx } = sortQueue().shift();
    if (!drawn.has(node) || !node.level || spacingPx <= maxSpacingPx) continue;
    const [children, ownCount] = [findVisible(node.children), getPointCount(node)];
    const counts = children.map((child) => getPointCount(child.node));
    const refinedTotal = counts.reduce((sum, count) => sum + (count ?? ownCount), total - ownCount);
    const isLoaded = !counts.includes(undefined);
    const isAffordable = refinedTotal <= pointBudget && drawn.size - 1 + children.length <= maxTileCount;
    if (isAffordable || isLoaded) needed.push(...children.map((child) => child.node)); // or it would be loaded again
    if (!isAffordable) continue;
    total = refinedTotal;
    if (!isLoaded) continue;
    drawn.delete(node);
    for (const child of children) drawn.add(child.node);
    queue.push(...children);
  }
  return { drawn: [...drawn], needed };
}
