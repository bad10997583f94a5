"""What each common command spends on compiling: its time with no kernel cached, less that of the next run."""

from tempfile import TemporaryDirectory

from benchmarks.commands import JOBS, clear
from benchmarks.inputs import folder_of
from benchmarks.timing import SPANBOX, measured

COMMON = (
    *("eval", "eval --html", "eval, masks", "eval --protocol mot", "compare", "audit"),
    *("data check", "data split", "data convert", "data build", "proposals generate"),
    *("train cascade, 30 trees", "detect cascade", "track", "exposure", "boost train, 200 trees", "bsip, 20 rounds"),
)


def main(*words):
    folder = folder_of("small")
    commands = {name: JOBS[name].arguments for name in COMMON} | {"demo": "demo out"}
    print("| Command | First run, s | Next run, s | Compiling, s |\n" + "|---" * 4 + "|")
    for name, arguments in commands.items():
        if words and not any(word in name for word in words):
            continue
        seconds = []
        with TemporaryDirectory() as cache:
            for _ in range(2):
                clear(folder)
                seconds.append(measured(*SPANBOX, *arguments.split(), folder=folder, NUMBA_CACHE_DIR=cache).seconds)
        first, second = seconds
        print(f"| {name} | {first:.1f} | {second:.1f} | {first - second:z.1f} |", flush=True)
    clear(folder)
