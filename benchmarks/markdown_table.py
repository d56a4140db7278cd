"""The Markdown tables in which benchmarks print their figures."""


def print_row(*cells: object) -> None:
    """Print one row at once, with its floats to one decimal."""
    print(f"| {' | '.join(f'{c:.1f}' if isinstance(c, float) else str(c) for c in cells)} |", flush=True)
