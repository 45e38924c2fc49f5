// Compares the state `after` of object `o` with its previous state `before`. `kind` is null if that is no change.
WITH *, point.distance(before.position, after.position) AS distance
WITH *, CASE
    WHEN after.status = 'missing' THEN CASE before.status WHEN 'present' THEN 'missing' END
    WHEN distance > $min_displacement_m THEN 'moved'
    WHEN after.since = o.first_seen AND o.appeared OR before.status = 'missing' THEN 'appeared'
END AS kind
