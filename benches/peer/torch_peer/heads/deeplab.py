"""The DeepLabV3 and V3+ heads: parallel dilated convolutions on the coarsest map."""

from collections import OrderedDict

from torch import Tensor, nn

from ..config import Config, Features
from ..ops import resize
from .base import Head, stack, unit

_DILATIONS = (12, 24, 36)
_DETAIL_CHANNELS = 48


def _separable(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    depthwise, pointwise = unit(inputs, inputs, 3, dilation, inputs), unit(inputs, outputs, 1)
    return nn.Sequential(OrderedDict(depthwise_conv=depthwise, pointwise_conv=pointwise))


class DeepLabHead(Head):
    """Logits at stride 32."""

    levels: tuple[int, ...] = (3,)

    def __init__(self, cfg: Config, separable: bool = False) -> None:
        super().__init__(cfg)
        dim, width = cfg.dim, cfg.head_channels
        self.image_pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), unit(dim, width, 1))
        dilated = [
            _separable(dim, width, step) if separable else unit(dim, width, 3, step)
            for step in _DILATIONS
        ]
        self.aspp_modules = nn.ModuleList([unit(dim, width, 1), *dilated])
        self.bottleneck = unit((2 + len(dilated)) * width, width, 3)

    def decode(self, features: Features) -> Tensor:
        coarsest = features[3]
        whole = self.image_pool(coarsest).expand(-1, -1, *coarsest.shape[-2:])
        return self.bottleneck(stack([whole, *(branch(coarsest) for branch in self.aspp_modules)]))


class DeepLabPlusHead(DeepLabHead):
    """Logits at stride 4, sharpened by a narrow copy of the finest map."""

    levels = (0, 3)

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg, separable=True)
        width = cfg.head_channels
        self.c1_bottleneck = unit(cfg.dim, _DETAIL_CHANNELS, 1)
        self.sep_bottleneck = nn.Sequential(
            _separable(width + _DETAIL_CHANNELS, width), _separable(width, width)
        )

    def decode(self, features: Features) -> Tensor:
        detail = self.c1_bottleneck(features[0])
        context = resize(super().decode(features), detail.shape[-2:])
        return self.sep_bottleneck(stack([context, detail]))
