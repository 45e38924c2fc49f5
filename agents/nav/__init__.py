"""Navigation for the agents: a costmap for each floor, a grid planner, frontier exploration, and stairs."""
