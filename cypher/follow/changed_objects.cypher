// The ids of the objects that changed. It is empty on a full read, for which each caller has a selective query.
// include follow/since
CALL (since) {
  WITH since WHERE since > 0
  MATCH (o:Object {scene: $scene}) USING INDEX o:Object(scene, offset) WHERE o.offset >= since
  RETURN collect(o.id) AS ids
}
RETURN since, removed, ids
