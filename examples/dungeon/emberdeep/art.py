"""The pictures, 12 pixels square, with a letter for each colour."""

import random
from functools import cache

from pygame import Color, Surface
from pygame.locals import SRCALPHA

TILE = 12

PALETTE = {
    "k": "#1a1420", "w": "#f4efe2", "s": "#b9c2d0", "S": "#717c94", "f": "#f2b98a", "b": "#4f8fe0", "B": "#2f56a0",
    "r": "#e8484f", "R": "#962a40", "y": "#ffdc64", "o": "#f58f32", "n": "#a0704a", "N": "#5f4030", "g": "#7ddc6a",
    "G": "#389660", "p": "#9a5cd0", "P": "#5b348c", "i": "#f09aa8",
}  # fmt: skip

SHEETS = {
    ("Hero", "Rat", "Slime", "Skeleton", "Necromancer"): """
        ....rrr.....  ............  ............  ...wwwww....  ....pp....g.
        ...ssssr..w.  ............  ............  ..wwwwwww...  ...pppp..gwg
        ..ssssss..w.  ............  ............  ..wkkwkkw.s.  ..pppppp..g.
        ..sfkfkS..w.  ............  ....gggg....  ..wkrwkrw.s.  ..pkkkkP..n.
        ..SffffS..w.  ..i.i.......  ...gwwggg...  ...wwkww..s.  ..pgkkgP..n.
        ...bbbb..yyy  ..nnn.nnn...  ..gwgggggG..  ...wswsw..s.  ..ppkkPP..n.
        yybbbbbbbbf.  .nrnnnnnnn.i  .gggkggkggG.  .....s...nnn  .pppyyPPppf.
        yrybbbbB..n.  innnnnnnnn.i  .gggkggkggG.  .wwwwwwwwww.  .fppppPP..n.
        yyyNyNNN....  ..wnnnnnnNi.  .gggggggGGG.  .w.swwws....  ..ppppPP..n.
        .y.BB.BB....  ...NNNNNN...  GggggggGGGGG  ....w.w.....  .pppppPPP.n.
        ...NN.NN....  ...i....i...  .GGGGGGGGGG.  ...ww.ww....  .PPPPPPPP.n.
        ............  ............  ............  ............  ............
    """,
    ("Potion", "Gold", "Weapon", "Ember", "Brazier"): """
        ............  ............  ............  .....y......  .....o......
        .....nn.....  ............  .........ww.  ....yyo.....  ....oo..o...
        ....ssss....  ............  ........wws.  ...yywoo....  ...ooyo.....
        .....ss.....  ............  .......wws..  ..yywwyoo...  ...oyyyoo...
        ....swss....  .....yw.....  ......wws...  .yywwwyoor..  ..royywyor..
        ...rwrrrr...  ....yyyo....  ..y..wws....  .oyywyyorr..  ..SsssssSS..
        ..rwrrrrrR..  ...ywoooy...  ...ywws.....  ..ooyyorr...  ...SSSSSS...
        ..rrrrrrRR..  ..yyyoywyo..  ....ys......  ...ooorr....  .....SS.....
        ..rrrrrRRR..  .ywoooyyyoy.  ...n.y......  ....orr.....  .....SS.....
        ...RRRRRR...  .ooo.oooooo.  ..n...y.....  .....r......  ....SSSS....
        ............  ............  .y..........  ............  ...SS..SS...
        ............  ............  ............  ............  ............
    """,
}

STONE = ["#d8c0a8", "#a8c8a8", "#a8b8e0", "#c8a0d0", "#e8a088"]  # For each depth.


@cache
def sprite(name: str) -> Surface:
    names = next(names for names in SHEETS if name in names)
    image = Surface((TILE, TILE), SRCALPHA)
    for y, line in enumerate(SHEETS[names].strip().splitlines()):
        for x, letter in enumerate(line.split()[names.index(name)]):
            if letter != ".":
                image.set_at((x, y), PALETTE[letter])
    return image


@cache
def tile(name: str, depth: int, variant: int) -> Surface:
    """A "floor", "stairs", the "face" of a wall or its "top"."""
    rng, image = random.Random(variant), Surface((TILE, TILE))

    def paint(shade: float, *box: int) -> None:
        image.fill(Color("#14101c").lerp(STONE[depth - 1], shade), box)

    if name == "top":
        paint(0.05, 0, 0, TILE, TILE)
    elif name == "face":
        paint(0.3, 0, 0, TILE, TILE)
        for row, y in enumerate((3, 6, 9)):
            for x in range(-3 * (row % 2), TILE, 6):
                paint(rng.uniform(0.75, 0.95) - row * 0.09, max(x, 0), y, 5 + min(x, 0), 2)
        paint(1, 0, 0, TILE, 2)
    elif name == "stairs":
        paint(0.9, 0, 0, TILE, TILE)
        paint(0, 1, 1, 10, 10)
        for step in range(4):
            paint(1 - step * 0.22, 1 + step, 1 + step * 5 // 2, 10 - 2 * step, 2 - step // 2)
    else:
        shade = rng.uniform(0.47, 0.56)
        paint(0.36, 0, 0, TILE, TILE)
        paint(shade, 0, 0, TILE - 1, TILE - 1)
        paint(shade + 0.05, 0, 0, TILE - 1, 1)
        for _ in range(variant % 4):
            paint(shade + rng.choice([-0.1, 0.08]), rng.randint(1, 8), rng.randint(2, 9), rng.randint(1, 3), 1)
    return image
