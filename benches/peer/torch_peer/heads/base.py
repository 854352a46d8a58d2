"""What all heads share: the interface, the classifier and the conv-norm-ReLU unit."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from ..config import Config, Features


class Head(nn.Module):
    """Feature maps to a list of logits: the prediction, then any that only training uses."""

    levels: tuple[int, ...] = (0, 1, 2, 3)  # the feature maps it reads
    loss_weights: tuple[float, ...] = (1.0,)  # one for each of the logits in training

    def __init__(self, cfg: Config) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(cfg.head_dropout)
        self.conv_seg = nn.Conv2d(cfg.head_channels, cfg.classes, 1)

    def decode(self, features: Features) -> Tensor:
        """The map that the classifier reads."""
        raise NotImplementedError

    def forward(self, features: Features) -> list[Tensor]:
        return [self.conv_seg(self.dropout(self.decode(features)))]


def unit(
    inputs: int, outputs: int, kernel: int, dilation: int = 1, groups: int = 1
) -> nn.Sequential:
    """A convolution that keeps the map's size, batch norm and ReLU."""
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, 1, padding, dilation, groups, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm2d(outputs), relu=nn.ReLU(True)))


def bare_conv(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    """A convolution with a bias, nested as a unit's is, because checkpoints name it so."""
    return nn.Sequential(OrderedDict(conv=nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)))


def stack(maps: list[Tensor]) -> Tensor:
    """Concatenate channels; an upsampled 1x1 map would otherwise lose channels-last for all."""
    return torch.cat([m.contiguous(memory_format=torch.channels_last) for m in maps], dim=1)
