"""Every algorithm that has a counterpart in scikit-learn, trained on a table of each awkward shape."""

from benchmarks.catalogue import timed_table
from benchmarks.harness import Bench, Failure, mltool, print_header, print_row, ratio_cell
from benchmarks.peers import PEERS, UNSUPERVISED_PEERS, Peer
from benchmarks.shape_tables import table_of

SHAPES = ["wide", "text", "categories", "classes", "tall"]
FAR_BEHIND = 2  # A peer that has taken this many times as long is stopped.
LONGEST = 40


def run(bench: Bench) -> None:
    """`--only` takes an algorithm or a shape. Each figure is of one run."""
    shapes, peers = list(filter(bench.wants, SHAPES)) or SHAPES, PEERS | UNSUPERVISED_PEERS
    print_header(["seconds, and speed-up over the peer", *shapes])
    for name in list(filter(bench.wants, peers)) or peers:
        print_row([f"`{name}`", *(_cell(bench, name, peers[name], shape) for shape in shapes)])


def _cell(bench: Bench, name: str, peer: Peer, shape: str) -> str:
    if shape == "classes" and (not peer.classifier or peer.most_classes < 100):
        return ""
    table = timed_table(bench, table_of(bench, shape), peer)
    job = ["--ignore", "y"] if name in UNSUPERVISED_PEERS else peer.target_options
    own = _seconds(bench, mltool("train", table, *job, "-a", name, *peer.set_options, "-o", "model.json"), LONGEST)
    if own is None or own >= LONGEST:
        return "refused" if own is None else f"over {LONGEST}"
    other = _seconds(bench, peer.command(table), FAR_BEHIND * own)
    if other is None:
        return f"{own:.1f}, fails"
    return f"{own:.1f}, " + (f"over {FAR_BEHIND}x" if other >= FAR_BEHIND * own else ratio_cell(other / own))


def _seconds(bench: Bench, command: list[str], most: float) -> float | None:
    """None for a failure."""
    try:
        return bench.time(["sh", "-c", 'timeout "$0" "$@" || test $? = 124', str(most), *command]).seconds
    except Failure:
        return None
