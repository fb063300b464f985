"""./run benchmark NAME --data DIR. docs/benchmarks.md describes the folder and each method."""

import argparse
from importlib import import_module
from pathlib import Path

parser = argparse.ArgumentParser(prog="./run benchmark")
names = parser.add_subparsers(required=True)
for name in ("accuracy", "trust", "chain"):
    module = import_module(name)
    benchmark = names.add_parser(name, help=module.__doc__)
    benchmark.add_argument("--data", type=Path, required=True, help="the folder of public sets")
    module.options(benchmark)
    benchmark.set_defaults(run=module.run)
arguments = parser.parse_args()
arguments.run(arguments)
