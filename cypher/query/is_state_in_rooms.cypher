// An expression: whether `state` is in one of the rooms with the ids $rooms. A state stores only its room's category,
// so its place distinguishes two rooms of the same category.
EXISTS {
    MATCH (room:Room {scene: $scene}) WHERE room.id IN $rooms AND room.category = state.room AND NOT EXISTS {
        MATCH (:Place {scene: $scene, id: state.place})-[:IN_ROOM]->(other_room:Room {category: state.room})
        WHERE other_room <> room
    }
}
