"""Runs every benchmark, each in a process of its own: python -m benchmarks"""

import os
import subprocess
import sys

GENERATED = (
    "speed",
    "geometry",
    "scale",
    "age",
    "following",
    "alert_latency",
    "routes",
    "planning",
    "patrol_delay",
    "page",
    "fleet",
)
ON_REAL_DATA = (
    "rooms",
    "memory_quality",
    "instances",
    "lookup_quality",
    "relations",
    "perception",
    "tracking",
    "agent_step",
)

failed = []
for name in GENERATED + ON_REAL_DATA:
    print(f"\n# {name}", flush=True)
    if name in ON_REAL_DATA and not os.environ.get("SCENEMEM_DATA"):
        print("Skipped: set SCENEMEM_DATA to the evaluation data.")
    elif subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
