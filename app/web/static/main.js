import "./view.js";
import "./map/map.js";
import "./map/tools.js";
import "./panels/header.js";
import "./panels/tabs.js";
import "./panels/find.js";
import "./panels/route.js";
import "./panels/changes.js";
import "./panels/relations.js";
import "./panels/cypher.js";
import "./panels/card.js";
import "./panels/timeline.js";
import { follow } from "./live.js";

follow();
