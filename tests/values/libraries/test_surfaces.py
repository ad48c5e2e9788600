"""pygame's surfaces and masks."""

import io
import random
import struct
import zlib
from typing import Any

import pytest
from support.roundtrip import copies, refused

from longsave import SaveError, durable, parse, to_data

pygame = pytest.importorskip("pygame")

LAYOUTS = [(0, depth) for depth in (8, 12, 15, 16, 24, 32)] + [(pygame.SRCALPHA, 16), (pygame.SRCALPHA, 32)]
LAYOUTS += [(0, 24, (0xFF, 0xFF00, 0xFF0000, 0)), (pygame.SRCALPHA, 32, (0xFF000000, 0xFF0000, 0xFF00, 0xFF))]
SETTINGS = [
    lambda surface: None,
    lambda surface: surface.set_colorkey(surface.get_at((1, 1))),
    lambda surface: surface.set_colorkey(surface.get_at((1, 1)), pygame.RLEACCEL),
    lambda surface: surface.set_alpha(100),
    lambda surface: surface.set_alpha(255),
    lambda surface: surface.set_alpha(None),
    lambda surface: surface.set_clip(1, 1, 2, 1),
]


def noise(size, *layout):
    surface, dice = pygame.Surface(size, *layout), random.Random(1)
    if surface.get_bitsize() == 8:
        surface.set_palette([tuple(dice.randbytes(3)) for _ in range(256)])
    surface.get_buffer().write(dice.randbytes(surface.get_pitch() * size[1]))
    return surface


def facts(surface):
    """All that can be asked of it, and what drawing it gives."""
    names = ("size", "bitsize", "masks", "colorkey", "alpha", "clip", "offset", "blendmode")
    found = {name: getattr(surface, f"get_{name}")() for name in names}
    width, height = surface.get_size()
    found["pixels"] = [surface.get_at_mapped((x, y)) for x in range(width) for y in range(height)]
    found["palette"] = surface.get_bitsize() == 8 and surface.get_palette()
    found["flags"] = surface.get_flags() & (pygame.SRCALPHA | pygame.SRCCOLORKEY | pygame.RLEACCELOK)
    screen = pygame.Surface((9, 9), 0, 32)
    screen.fill("purple")
    screen.blit(surface, (0, 0))
    return found, pygame.image.tobytes(screen, "RGB")


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_surface_comes_back_exactly(layout):
    surfaces = [noise((5, 3), *layout) for _ in SETTINGS] + [pygame.Surface(size, *layout) for size in [(0, 2), (2, 0)]]
    for surface, setting in zip(surfaces, SETTINGS, strict=False):
        setting(surface)
    found = copies(surfaces, list[pygame.Surface])
    expected = list(map(facts, surfaces))
    for copy in found:
        assert list(map(facts, copy)) == expected


def test_an_image_with_a_short_palette_and_two_blacks_keeps_the_one_that_is_clear():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    chunks = [
        chunk(b"IHDR", struct.pack(">IIBBBBB", 3, 1, 8, 3, 0, 0, 0)),
        chunk(b"PLTE", bytes([0, 0, 0, 0, 0, 0, 9, 9, 9])),
        chunk(b"tRNS", bytes([255, 0, 255])),
        chunk(b"IDAT", zlib.compress(bytes([0, 0, 1, 2]))),
        chunk(b"IEND", b""),
    ]
    image = pygame.image.load(io.BytesIO(b"\x89PNG\r\n\x1a\n" + b"".join(chunks)))
    for copy in copies([image, image.subsurface(1, 0, 2, 1)], Any):
        assert list(map(facts, copy)) == [facts(image), facts(image.subsurface(1, 0, 2, 1))]


def test_subsurfaces_share_their_parent_and_keep_their_own_settings():
    sheet = noise((8, 8), pygame.SRCALPHA, 32)
    frame = sheet.subsurface(2, 2, 4, 4)
    frame.set_alpha(9)
    value = [frame.subsurface(1, 1, 2, 2), frame, sheet.subsurface(3, 3, 5, 5)]
    for corner, middle, rest in copies(value, Any):
        assert [facts(each) for each in (corner, middle, rest)] == list(map(facts, value))
        assert (corner.get_parent() is middle, middle.get_parent() is rest.get_parent()) == (True, True)
        corner.fill("red")
        assert rest.get_at((0, 0)) == pygame.Color("red")
    durable.verify_roundtrip(value, Any)


def test_a_surface_that_was_cropped_in_every_frame_still_loads():
    bar = whole = noise((3000, 1), 0, 32)
    for _ in range(2995):
        bar = bar.subsurface(1, 0, bar.get_width() - 1, 1)
    copy, its_whole = durable.decode(durable.encode([bar, whole], Any), Any)
    assert (facts(copy)[1], copy.get_abs_parent() is its_whole) == (facts(bar)[1], True)


def test_a_subclass_of_surface_keeps_its_pixels_its_attributes_and_its_parts():
    class Sheet(pygame.Surface):
        def __init__(self, count):
            super().__init__((count, 1), pygame.SRCALPHA, 32)
            self.fill("blue")
            self.frames = [self.subsurface(x, 0, 1, 1) for x in range(count)]

        def get_size(self):
            raise AssertionError("A save calls none of the game's methods.")

    for copy in copies(Sheet(2), Sheet):
        copy.frames[1].fill("red")
        assert [copy.get_at((x, 0)) for x in (0, 1)] == [pygame.Color("blue"), pygame.Color("red")]


def test_the_display_is_refused_with_a_way_out(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    screen = pygame.display.set_mode((4, 4))
    try:
        for surface in (screen, screen.subsurface(0, 0, 2, 2)):
            assert refused({"screen": surface}, Any, match=r"display.*Transient.*copy\(\)").path == "['screen']"
        assert facts(copies(screen.copy(), Any)[0]) == facts(screen)
    finally:
        pygame.display.quit()


@pytest.mark.parametrize(
    "change",
    [
        {"size": [3, 3]},
        {"size": [-2, -2]},
        {"size": [1 << 30, 1 << 30]},
        {"depth": 1},
        {"depth": 24},
        {"masks": [1, 2, 3, 4]},
        {"palette": "AAAA"},
        {"parent": None, "offset": [0, 0]},
        {"parent": to_data(pygame.Surface((2, 2)), Any), "offset": [(1 << 31) - 1, 0]},
    ],
    ids=lambda change: str(change)[:40],
)
def test_data_that_is_no_surface_is_refused(change):
    with pytest.raises(SaveError):
        parse({**to_data(pygame.Surface((2, 2), 0, 32), pygame.Surface), **change}, pygame.Surface)


def test_a_mask_comes_back_bit_for_bit():
    class Hitbox(pygame.Mask):
        pass

    def bits(mask):
        width, height = mask.get_size()
        return type(mask), width, mask.count(), [[mask.get_at((x, y)) for x in range(width)] for y in range(height)]

    dice = random.Random(1)
    masks = [pygame.Mask((width, 3)) for width in (0, 1, 8, 31, 33, 64, 65, 130)] + [Hitbox((9, 2), fill=True)]
    for mask in masks[1:]:
        for _ in range(mask.get_size()[0]):
            mask.set_at(tuple(map(dice.randrange, mask.get_size())))
    for copy in copies(masks, list[pygame.Mask]):
        assert list(map(bits, copy)) == list(map(bits, masks))


def test_a_mask_takes_no_bits_beyond_its_edge():
    assert parse({"width": 3, "height": 1, "bits": "/w=="}, pygame.Mask).count() == 3
    with pytest.raises(SaveError):
        parse({"width": 1 << 20, "height": 1 << 20, "bits": "/w=="}, pygame.Mask)
