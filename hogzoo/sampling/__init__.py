"""Batches: the whole graph, sampled blocks, or induced subgraphs."""

from hogzoo.sampling.blocks import ALL, check_fanouts
from hogzoo.sampling.khop_sampler import KHopSampler
from hogzoo.sampling.loader import Scored, mini_batches, shard
from hogzoo.sampling.problem import Problem
from hogzoo.sampling.transfer import send

__all__ = [
    "ALL",
    "KHopSampler",
    "Problem",
    "Scored",
    "check_fanouts",
    "mini_batches",
    "send",
    "shard",
]
