"""./run benchmark NAME. docs/benchmarks.md describes each one's method and data."""

import argparse
from importlib import import_module

parser = argparse.ArgumentParser(prog="./run benchmark")
names = parser.add_subparsers(required=True)
for name in ("accuracy", "trust", "chain", "serving", "doors", "worklist"):
    module = import_module(name)
    benchmark = names.add_parser(name, help=module.__doc__)
    module.options(benchmark)
    benchmark.set_defaults(run=module.run)
arguments = parser.parse_args()
arguments.run(arguments)
