from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from alveus.networks import irbwsa
from alveus.networks.irbwsa import IRBwSA, ParallelBottlenecks
from benchmarks.plain_irbwsa import SeparatePaths


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def shaken(network):
    for parameter in network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return network


def test_it_has_the_papers_3_4_million_parameters_with_a_head_of_four_classes():
    assert count(IRBwSA()) + count(nn.Linear(512, 4)) == 3_435_428


@pytest.mark.parametrize("columns", [9, 43])
def test_merged_paths_equal_separate_ones_in_training_and_after_it(columns):
    torch.manual_seed(0)
    block, x = shaken(ParallelBottlenecks(8, 3)), torch.randn(3, 8, 7, columns)
    paths = SeparatePaths(block)
    assert count(paths) == count(block)
    for training in (True, False):
        with torch.no_grad():
            expected = paths.train(training)(x)
            assert_close(block.train(training)(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_cpu_kernels_give_torchs_gradients_and_statistics(threads, monkeypatch):
    torch.manual_seed(threads)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    fused = shaken(ParallelBottlenecks(4, 2))
    fused.second_norm.momentum = None  # a plain average
    plain, x, upstream = deepcopy(fused).double(), torch.randn(2, 4, 5, 41), torch.randn(2, 4, 5, 41)

    def gradients(block, x):
        outputs = block(x.requires_grad_())
        found = torch.autograd.grad((outputs * upstream).sum(), [x, *block.parameters()])
        return [outputs, *found, *block.buffers()]

    ours = gradients(fused, x.clone())
    monkeypatch.setattr(irbwsa, "WORTH_FUSING", 99)
    assert_close(ours, gradients(plain, x.double()), atol=1e-3, rtol=1e-4, check_dtype=False)


def test_it_trains_under_bf16_autocast():
    block = ParallelBottlenecks(4, 2)
    with torch.autocast("cpu", torch.bfloat16):
        block(torch.randn(2, 4, 3, 41).bfloat16()).square().sum().backward()
    assert all(parameter.grad.isfinite().all() and parameter.grad.any() for parameter in block.parameters())


@pytest.mark.parametrize("attend_to_map", [False, True])
def test_queries_and_keys_matter_only_when_attention_sees_the_map(attend_to_map):
    torch.manual_seed(0)
    network, gray = IRBwSA(130, dense=True, attend_to_map=attend_to_map).eval(), torch.rand(1, 1, 130, 130)
    with torch.no_grad():
        before = network(gray)
        network.attention.in_proj_weight[:1024] *= 30
        assert torch.equal(network(gray), before) != attend_to_map
