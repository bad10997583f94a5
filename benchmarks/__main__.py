import importlib
import sys

USUAL = ("scoring", "coverage", "building", "stumps", "lists", "trees")
SLOW = ("faces", "actions", "logos")  # they train for minutes, so they run only when named

for name in sys.argv[1:] or USUAL:
    if name not in USUAL + SLOW:
        sys.exit(f"choose from {', '.join(USUAL + SLOW)}")
    print(f"\n## {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
