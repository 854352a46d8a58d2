"""The DANet head: attention among positions beside attention among channels."""

import math

import torch
from torch import Tensor, nn

from ..config import Config, Features
from ..ops import to_map, to_tokens
from .base import Head, bare_conv, unit


class Gate(nn.Module):
    """Adds a learned multiple of an update, given as tokens, to a map."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(1))

    def forward(self, image: Tensor, update: Tensor) -> Tensor:
        return image + self.scale * to_map(update, image.shape[-2:])


class PositionAttention(nn.Module):
    """One head, with narrow queries and keys, and scores that are not scaled."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_project = bare_conv(width, math.ceil(width / 8), 1)
        self.key_project = bare_conv(width, math.ceil(width / 8), 1)
        self.value_project = bare_conv(width, width, 1)
        self.gamma = Gate()

    def forward(self, image: Tensor) -> Tensor:
        projections = (self.query_project, self.key_project, self.value_project)
        query, key, value = (to_tokens(project(image)) for project in projections)
        shares = torch.bmm(query, key.mT).softmax(-1)
        return self.gamma(image, torch.bmm(shares, value))


class ChannelAttention(nn.Module):
    """Each channel reads most from the channels that it overlaps least."""

    def __init__(self) -> None:
        super().__init__()
        self.gamma = Gate()

    def forward(self, image: Tensor) -> Tensor:
        tokens = to_tokens(image)
        shares = (-torch.bmm(tokens.mT, tokens)).softmax(-1)
        return self.gamma(image, torch.bmm(tokens, shares.mT))


class DualAttentionHead(Head):
    """Logits at stride 32; in training also those of the position and the channel branch."""

    levels = (3,)
    loss_weights = (1.0, 1.0, 1.0)

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        width = cfg.head_channels
        self.pam_in_conv, self.cam_in_conv = (unit(cfg.dim, width, 3) for _ in range(2))
        self.pam, self.cam = PositionAttention(width), ChannelAttention()
        self.pam_out_conv, self.cam_out_conv = (unit(width, width, 3) for _ in range(2))
        self.pam_conv_seg, self.cam_conv_seg = (nn.Conv2d(width, cfg.classes, 1) for _ in range(2))

    def forward(self, features: Features) -> list[Tensor]:
        by_position = self.pam_out_conv(self.pam(self.pam_in_conv(features[3])))
        by_channel = self.cam_out_conv(self.cam(self.cam_in_conv(features[3])))
        logits = [self.conv_seg(self.dropout(by_position + by_channel))]
        if self.training:
            logits.append(self.pam_conv_seg(self.dropout(by_position)))
            logits.append(self.cam_conv_seg(self.dropout(by_channel)))
        return logits
