"""3D visual grounding on the scene graph: retrieves the objects, rooms or places that a request refers to.

The stages are `parsing` (English to `Request`), `retrieval` (candidate generation), `ranking` (with the features in
`scoring`) and `top_k` (calibration and explanations).
"""

from scenemem.query.lookup.lookup import Lookup
from scenemem.query.lookup.match import LikelyLocation, Match, Matches, Tally, UsualLocation
from scenemem.query.lookup.request import Description, Pick, Relation, Request, Room

__all__ = [
    "Description",
    "LikelyLocation",
    "Lookup",
    "Match",
    "Matches",
    "Pick",
    "Relation",
    "Request",
    "Room",
    "Tally",
    "UsualLocation",
]
