import random
from itertools import combinations

import pytest

from irtest.views.html.layout import draw
from irtest.views.html.picture.panels import Box, Excerpt, Panel
from irtest.views.html.rendering import columns, fit


def excerpt(rng, partners):
    boxes = []
    for at, partner in enumerate(partners):
        operands = [rng.choice([None, *range(at)]) for _ in range(rng.randrange(4))]
        name, details = "n" * rng.randrange(60), ["1.0"] * rng.randrange(2)
        boxes.append(Box("add", name, "f32[4]", details, "same", False, operands, True, partner))
    return Excerpt(boxes, 0, 0)


@pytest.mark.parametrize("seed", range(30))
def test_boxes_are_apart_within_the_frame_and_below_their_operands(seed):
    rng = random.Random(seed)
    size = rng.randrange(1, 20)
    shuffled = rng.sample(range(size), size)
    place = Panel(excerpt(rng, map(shuffled.index, range(size))), excerpt(rng, shuffled))
    for drawing in draw(place):
        for p, q in combinations(drawing.slots, 2):
            assert p.y != q.y or abs(p.x - q.x) > p.width
        for slot in drawing.slots:
            assert slot.width / 2 <= slot.x - drawing.left <= drawing.width - slot.width / 2
            assert 0 <= slot.y <= drawing.height - slot.height
            operands = [drawing.slots[at] for at in slot.box.operands if at is not None]
            assert all(upper.y + upper.height < slot.y for upper in operands)


def box(operands, partner=None):
    return Box("relu", "y", "f32", [], "same", False, operands, False, partner)


def test_partners_are_level_and_a_chain_is_straight():
    a = Excerpt([box([], 0), box([0]), box([1], 1)], 0, 0)
    b = Excerpt([box([], 0), box([0], 2)], 0, 0)
    mine, theirs = draw(Panel(a, b))
    assert theirs.slots[1].y == mine.slots[2].y
    assert len({slot.x for slot in mine.slots}) == 1


def test_edges_that_need_not_cross_do_not():
    (drawing,) = draw(Panel(Excerpt([box([]), box([]), box([1]), box([0])], 0, 0), None))
    x = [slot.x for slot in drawing.slots]
    assert (x[0] < x[1]) == (x[3] < x[2])


def test_a_long_name_keeps_its_end():
    assert fit("/encoder/layer.3/Add", 12) == "…layer.3/Add"
    assert fit("short", 12) == "short"
    assert columns(fit("長" * 40, 12)) <= 12
