"""The extraction benchmarks. docs/extractions.md has the commands and the figures."""

import argparse
from pathlib import Path

from benchmarks.extractions.comparison import compare_with_typed_questions
from benchmarks.extractions.memory import measure_memory

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    compare = commands.add_parser("compare", help="An extraction against a typed /ask request for each document.")
    compare.add_argument("--baseline", type=Path, help="The checkout that serves /ask. By default this one.")
    compare.add_argument("--documents", type=int, default=30)
    compare.add_argument("--scripted", action="store_true", help="Use a scripted large reader, not the small model.")
    memory = commands.add_parser("memory", help="Memory and response times for 10 columns, with scripted models.")
    memory.add_argument("--documents", type=int, nargs="+", default=[200, 2000])
    options = parser.parse_args()
    if options.command == "compare":
        compare_with_typed_questions(options.baseline, options.documents, is_scripted=options.scripted)
    else:
        measure_memory(options.documents)
