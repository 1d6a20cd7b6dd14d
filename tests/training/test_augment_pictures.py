import torch
from torch.testing import assert_close

from alveus.training.augment_pictures import PictureAugmentation

STILL = {"rotation": 0, "zoom": 0, "shift": 0, "shear": 0}


def test_without_amounts_a_stack_is_kept_or_mirrored():
    torch.manual_seed(0)
    stack = torch.rand(1, 6, 9, 2).expand(40, -1, -1, -1)
    assert_close(PictureAugmentation(**STILL, flip=False)([stack])[0], stack)
    (flipped,) = PictureAugmentation(**STILL)([stack])
    mirrored = (flipped - stack).abs().amax(dim=(1, 2, 3)) > 1e-3
    assert 10 < mirrored.sum() < 30
    assert_close(flipped[mirrored], stack[mirrored].flip(2))


def test_inputs_and_slices_move_together_and_examples_apart():
    stack = torch.rand(1, 16, 16, 1).expand(2, -1, -1, 3)
    first, second = PictureAugmentation()([stack, 2 * stack])
    assert_close(2 * first, second)
    assert_close(first[..., 0], first[..., 2])
    assert not torch.allclose(first[0], first[1], atol=0.01)


def test_rotations_are_rigid_and_fill_their_range():
    torch.manual_seed(0)
    turns = PictureAugmentation(**STILL | {"rotation": 20}, flip=False).draw(500)[:, :, :2]
    assert_close(turns @ turns.mT, torch.eye(2).expand(500, 2, 2))
    degrees = turns[:, 1, 0].asin().rad2deg()
    assert -20 <= degrees.min() < -19 and 19 < degrees.max() <= 20
