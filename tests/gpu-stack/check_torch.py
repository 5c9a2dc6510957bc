"""PyTorch and its companions on the CPU, against values that are worked out without them."""

import math

import numpy
import torch
import torchaudio
import torchvision

assert torch.version.hip

torch.manual_seed(0)
resnet, pictures = torchvision.models.resnet18().eval(), torch.rand(2, 3, 64, 64)
with torch.no_grad():
    scores = resnet(pictures)
    first = resnet.conv1(pictures)[0, 0, 2, 2].item()
    assert scores.shape == (2, 1000) and scores.isfinite().all()
    assert torch.allclose(scores[1:], resnet(pictures[1:]), atol=1e-4)
    # The filter is 7 wide, with a stride of 2 and a padding of 3.
    by_hand = numpy.sum(
        pictures.numpy()[0, :, 1:8, 1:8] * resnet.conv1.weight.detach().numpy()[0]
    )
    assert math.isclose(first, by_hand, abs_tol=1e-4)

# The first two boxes overlap by 81 of 119.
boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]])
assert torchvision.ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.6).tolist() == [1, 2]
assert torchvision.ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.7).tolist() == [
    1,
    2,
    0,
]

# 1 kHz at 16 kHz falls into bin 25 of 400.
tone = torch.sin(2 * math.pi * 1000 * torch.arange(16000) / 16000)
assert torchaudio.transforms.Spectrogram(n_fft=400)(tone).mean(1).argmax() == 25
# This goes through torchaudio's compiled library: y[n] = x[n] + y[n - 1] / 2.
impulse, a, b = (
    torch.tensor([1.0, 0, 0]),
    torch.tensor([1, -0.5]),
    torch.tensor([1.0, 0]),
)
assert torchaudio.functional.lfilter(impulse, a, b).tolist() == [1, 0.5, 0.25]
print("ok")
