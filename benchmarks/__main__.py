import importlib
import sys

USUAL = (
    "commands",
    "first_run",
    "scoring",
    "shapes",
    "coverage",
    "building",
    "leaks",
    "stumps",
    "lists",
    "trees",
    "tracking",
    "audit",
)
SLOW = (
    "faces",
    "actions",
    "dense",
    "shipping",
    "exposure",
    "faster_rcnn",
    "audit_bccd",
)  # they train for minutes, so they run only when named

if sys.argv[1:2] in (["commands"], ["first_run"]):  # the other words choose its jobs
    sys.exit(importlib.import_module(f"benchmarks.{sys.argv[1]}").main(*sys.argv[2:]))
for name in sys.argv[1:] or USUAL:
    if name not in USUAL + SLOW:
        sys.exit(f"choose from {', '.join(USUAL + SLOW)}")
    print(f"\n## {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
