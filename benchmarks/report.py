"""The tables and the plot of docs/speed.md."""

import re
from pathlib import Path

from benchmarks.contenders import PICKLE

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def milliseconds(seconds):
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.001 else 2}f} ms"


def size(count):
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.1f} kB"


def race_table(name, results):
    base, rows = results[PICKLE], []
    for contender, result in results.items():
        if result.failure is None:
            times = zip((result.save, result.load), result.against(base), strict=True)
            save, load = (f"{milliseconds(time)} ({factor:.2f}x)" for time, factor in times)
            rows.append([contender, save, load, size(result.size), "yes" if result.is_exact else "**no**"])
    refused = ", ".join(contender for contender, result in results.items() if result.failure)
    note = f"\n\nCannot save or load it: {refused}." if refused else ""
    return f"### {name[0].upper()}{name[1:]}\n\n{table(['', 'Save', 'Load', 'Size', 'Exact'], rows)}{note}"


def publish(text):
    page = DOCS / "speed.md"
    marked = r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)"
    updated = re.sub(marked, lambda _: f"\n{text}\n\n", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    page.write_text(updated, encoding="utf-8", newline="\n")


def plot(races):
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(len(races), 1, figsize=(8, 3 * len(races)), layout="constrained")
    for panel, (title, results) in zip(panels, races.items(), strict=True):
        timed = [(name, result) for name, result in results.items() if result.failure is None]
        timed.sort(key=lambda item: -(item[1].save + item[1].load))
        longest = 2.2 * (results[PICKLE].save + results[PICKLE].load) * 1e3
        for name, result in timed:
            save, load, is_ours = result.save * 1e3, result.load * 1e3, name.startswith("longsave")
            label = name if result.is_exact else f"{name} (loses data)"
            panel.barh(label, save, color="#1f5fa8" if is_ours else "#707070")
            panel.barh(label, load, left=save, color="#8fbbea" if is_ours else "#c4c4c4")
            text = f" {save:,.0f} + {load:,.0f} "
            panel.text(
                min(save + load, longest),
                label,
                text,
                va="center",
                ha="right" if save + load > 0.85 * longest else "left",
            )
        panel.set(title=title, xlim=(0, longest), xlabel="milliseconds to save (dark) and to load (light)")
        panel.spines[["top", "right"]].set_visible(False)
    (DOCS / "images").mkdir(exist_ok=True)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)
