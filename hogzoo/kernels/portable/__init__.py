"""The ``torch`` back end: torch's own operations, on any device.

The Triton kernels are checked against it. It also serves ``torch.func`` and forward-mode autograd,
so each function here is differentiable as it stands.
"""
