"""Drawing one slot of the load and save menus."""

import io

import pygame
from pygame import Rect, Surface

from emberdeep import widgets as ui
from emberdeep.saving import Card
from emberdeep.scene import THUMBNAIL
from longsave import Status

SIZE = (476, 152)

# Branch on a status. Its message is for the log, and for the developer.
PROBLEMS = {
    Status.CORRUPT_DATA: ("Damaged", ui.RED),
    Status.MISSING_PROVIDER_FILE: ("Damaged", ui.RED),
    Status.RECOVERY_FAILED: ("Damaged", ui.RED),
    Status.VERSION_TOO_NEW: ("From a newer version", ui.BLUE),
}


def title_of(slot: str) -> str:
    return slot.replace("slot-", "Slot ").replace("auto-", "Autosave ")


def draw_card(screen: Surface, card: Card, box: Rect, is_chosen: bool, title: str = "") -> None:
    ui.panel(screen, box, ui.GOLD if is_chosen else ui.EDGE)
    frame = Rect(box.x + 10, box.y + 10, THUMBNAIL[0] * 2, THUMBNAIL[1] * 2)
    screen.fill("#0c0a12", frame)
    left = frame.right + 16
    ui.text(screen, title or title_of(card.slot), ui.GOLD if is_chosen else ui.INK, 28, topleft=(left, box.y + 16))
    lines = []
    if card.copy and (summary := card.copy.summary):
        screen.blit(pygame.transform.scale(pygame.image.load(io.BytesIO(summary.png)), frame.size), frame)
        lines += [
            (f"{summary.hero}, level {summary.level}", ui.INK),
            (f"Depth {summary.depth}  ·  {ui.clock(summary.seconds_played)} played", ui.INK),
            (f"{card.copy.written_at.astimezone():%d %b %Y, %H:%M}", ui.DIM),
        ]
    if card.status is Status.NOT_FOUND:
        ui.text(screen, "Empty", ui.DIM, center=frame.center)
    elif card.status is not Status.OK:
        problem, colour = PROBLEMS.get(card.status, ("Cannot be loaded", ui.RED))
        screen.fill((90, 90, 105), frame, pygame.BLEND_MULT)
        pygame.draw.rect(screen, colour, frame, 2)
        ui.text(screen, problem, colour, 24, center=frame.center)
        if card.offers_backup:
            lines.insert(0, ("Its backup can be loaded:", colour))
        elif card.status is Status.VERSION_TOO_NEW:
            lines.append(("Update the game to load it.", colour))
        else:
            lines.append(("It has no good backup.", colour))
    for row, (words, colour) in enumerate(lines):
        ui.text(screen, words, colour, 22, topleft=(left, box.y + 48 + 23 * row))
