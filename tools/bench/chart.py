"""The ratios and their targets as an SVG chart. It has no background, and only colours of middling
lightness, so that it reads on a light page and on a dark one."""

from html import escape
from math import ceil, floor, log2

from harness import Results, round_down, verdict

WIDTH, ROW = 820, 26
LEFT, RIGHT, TOP = 112, 500, 74
INK = "#77808a"
COLOURS = {True: "#2f81f7", False: "#d9730d", None: INK}


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK) -> str:
    place = f'x="{x:.1f}" y="{y + 5:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, style: str) -> str:
    return f'<path d="M{x:.1f} {top:.1f}V{bottom:.1f}" stroke="{INK}" {style}/>'


def marker(x: float, y: float) -> str:
    """It reaches past a bar on both sides, where only the page is behind it."""
    return upright(x, y - 11, y + 11, 'stroke-width="3"')


class Scale:
    """Logarithmic, between powers of two."""

    def __init__(self, ratios: list[float]) -> None:
        self.first = floor(log2(min(1, *ratios)))
        self.last = ceil(log2(max(2, *ratios)))

    def x(self, ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (log2(ratio) - self.first) / (self.last - self.first)

    def grid(self, bottom: float) -> list[str]:
        shapes = []
        for power in range(self.first, self.last + 1):
            x, opacity = self.x(2**power), 0.25 if power else 1
            shapes.append(upright(x, TOP, bottom, f'opacity="{opacity}"'))
            shapes.append(text(x, bottom + 12, f"{2**power:g}", "middle"))
        return shapes


def draw_row(scale: Scale, y: float, workload: str, row: Results) -> list[str]:
    start, end = sorted((scale.x(1), scale.x(row["ratio"])))
    colour, outcome = COLOURS[row["met"]], verdict(row["met"])
    if row["met"] and row["ratio"] < row["target"]:
        outcome += ", by roofline"
    box = f'x="{start:.1f}" y="{y - 6:.1f}" width="{end - start:.1f}" height="12"'
    return [
        text(LEFT - 12, y, workload, "end"),
        f'<rect {box} fill="{colour}"/>',
        marker(scale.x(row["target"]), y),
        text(RIGHT + 56, y, f"{round_down(row['ratio']):.2f}", "end", colour),
        text(RIGHT + 110, y, f"{row['target']:g}", "end"),
        text(RIGHT + 172, y, f"{round_down(row['of_roofline']):.0%}", "end"),
        text(RIGHT + 186, y, outcome, "start", colour),
    ]


def draw(results: Results) -> str:
    rows = {name: row for name, row in results.get("targets", {}).items() if row["ratio"]}
    if not rows:
        raise ValueError("a chart needs the part steps, with a peer, on the device cpu")
    scale = Scale([row[key] for row in rows.values() for key in ("ratio", "target")])
    bottom = TOP + ROW * len(rows)
    title = "The fastest peer's time over Reprise's"
    shapes = [
        f'<g font-size="16" font-weight="bold">{text(8, 14, title)}</g>',
        text(8, 36, f"{results['cpu']}, {results['threads']} threads. Upright marks are targets."),
        text(RIGHT + 56, TOP - 12, "ratio", "end"),
        text(RIGHT + 110, TOP - 12, "target", "end"),
        text(RIGHT + 172, TOP - 12, "roofline", "end"),
        *scale.grid(bottom),
    ]
    for number, (workload, row) in enumerate(rows.items()):
        shapes += draw_row(scale, TOP + ROW * (number + 0.5), workload, row)
    size = f'width="{WIDTH}" height="{bottom + 28}" viewBox="0 0 {WIDTH} {bottom + 28}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="14"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font} role="img">'
    return "\n".join([start, f"<title>{title}</title>", *shapes, "</svg>\n"])
