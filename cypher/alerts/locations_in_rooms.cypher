// Those of $locations, which are [room category, place id], that are in one of the rooms with the ids $rooms.
UNWIND $locations AS location
WITH location, {room: location[0], place: location[1]} AS state WHERE
// include query/is_state_in_rooms
RETURN location
