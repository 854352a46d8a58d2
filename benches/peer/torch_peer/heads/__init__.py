"""The decoders that turn the backbone's feature maps into logits, by name."""

from ..config import HeadName
from .base import Head
from .danet import DualAttentionHead
from .deeplab import DeepLabHead, DeepLabPlusHead
from .fcn import FcnHead
from .pspnet import PspHead
from .segformer import SegFormerHead
from .semantic_fpn import SemanticFpnHead
from .upernet import UperHead

HEADS: dict[HeadName, type[Head]] = {
    "upernet": UperHead,
    "fcn": FcnHead,
    "pspnet": PspHead,
    "deeplabv3": DeepLabHead,
    "deeplabv3-plus": DeepLabPlusHead,
    "semantic-fpn": SemanticFpnHead,
    "segformer": SegFormerHead,
    "danet": DualAttentionHead,
}
