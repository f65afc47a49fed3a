"""Shows the commands, or one command's options and examples."""

import argparse

from hip_regress._cli.commands import overview, parser_of
from hip_regress._cli.parser import Parser

EXAMPLES = {"List the commands": "hip-regress help", "Learn about one": "hip-regress help check"}


def configure(parser: Parser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a command (default: list them)")


def execute(arguments: argparse.Namespace) -> int:
    if arguments.name is None:
        print(overview())
    else:
        parser_of(arguments.name).print_help()
    return 0
