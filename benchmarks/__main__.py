"""./run benchmark NAME. docs/benchmarks.md describes each one's method and data."""

import argparse
import logging
import sys
from importlib import import_module

NAMES = "accuracy trust speed stream scale growth doors worklist encoders chain serving faults soak"

parser = argparse.ArgumentParser(prog="./run benchmark")
parser.add_argument("name", choices=NAMES.split())
name = parser.parse_args(sys.argv[1:2]).name
module = import_module(name)
parser = argparse.ArgumentParser(prog=f"./run benchmark {name}", description=module.__doc__)
module.options(parser)
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # It reports every retry.
module.run(parser.parse_args(sys.argv[2:]))
