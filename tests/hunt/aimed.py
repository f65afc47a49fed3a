"""Programs of chosen moves, which reach what a whole hunt comes to only now and then."""

from random import Random

from hip_regress._hunt.move import MOVES, Purpose
from hip_regress._hunt.recipe import Playthrough

BASICS = "malloc free create_stream destroy_stream create_event hold upload fill fill_rows read"
SHARING = "create release map_apart unmap export_allocation send close export_buffer"
# Each family, with the moves and the other families that give it something to work on.
COMPANY = {
    "host": f"{BASICS} malloc_async free_async fork",
    "replays": f"{BASICS} malloc_async free_async create map_apart set_access unmap",
    "external": f"{BASICS} {SHARING} open_buffer close_buffer end_process",
    "scarcity": f"{BASICS} end_process",
    "threads": f"{BASICS} {SHARING} start_process",
    "processes": "buffers contents streams ipc vmm pools graphs end_process",
}


def aimed(words, limits, seed, turns=120):
    """`words` name moves and families."""
    random, wanted = Random(seed), set(words.split())
    moves = [move for move in MOVES.values() if wanted & {move.name, move.family}]
    moves = [move for move in moves if limits.is_virtual or move.purpose is not Purpose.ERRS]
    with Playthrough(limits) as playthrough:
        for serial, move in enumerate(random.choices(moves, [move.weight for move in moves], k=turns)):
            if draft := playthrough.draft(serial, move.name, random):
                playthrough.play(draft)
    return playthrough
