"""The DINOv2 and DINOv3 trunks, with timm's blocks, a class token and four registers."""

from collections.abc import Iterator
from functools import partial

import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from .backbone import Backbone, Block
from .config import Config, Grid
from .ops import resize


class _DinoBackbone(Backbone):
    """Adapter around a timm model, whose sizes come from `cfg` and not from its name."""

    def __init__(self, cfg: Config, architecture: str) -> None:
        super().__init__(cfg)
        self.trunk = timm.create_model(
            architecture,
            embed_dim=cfg.dim,
            num_heads=cfg.heads,
            depth=sum(cfg.stage_depths),
            mlp_ratio=cfg.mlp_ratio,
            drop_path_rate=cfg.drop_path,
            dynamic_img_size=True,
            num_classes=0,
        )
        self.trunk.norm = nn.Identity()

    def embed(self, image: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
        leading = torch.cat((self.trunk.cls_token, self.trunk.reg_token), dim=1)
        return leading.expand(len(image), -1, -1), self.trunk.patch_embed(image).flatten(1, 2)


class DinoV2Backbone(_DinoBackbone):
    """Its patches are 14 pixels wide, so it gets a smaller image, to have the adapter's grid."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg, "vit_small_patch14_reg4_dinov2")

    def embed(self, image: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
        leading, patches = super().embed(resize(image, (14 * grid[0], 14 * grid[1])), grid)
        positions = resample_abs_pos_embed(self.trunk.pos_embed, grid, self.cfg.pos_grid, 0)
        return leading, patches + positions

    def trunk_blocks(self) -> Iterator[Block]:
        return (partial(self._run, block) for block in self.trunk.blocks)

    def _run(self, block: nn.Module, tokens: Tensor, grid: Grid) -> Tensor:
        return block(tokens)


class DinoV3Backbone(_DinoBackbone):
    """Rotary positions, tabulated once: timm would rebuild them on the CPU at every step."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg, "vit_small_patch16_dinov3")
        self.register_buffer("rotations", self.trunk.rope.get_embed(cfg.pos_grid), persistent=False)

    def trunk_blocks(self) -> Iterator[Block]:
        return (partial(self._run, block) for block in self.trunk.blocks)

    def _run(self, block: nn.Module, tokens: Tensor, grid: Grid) -> Tensor:
        if grid != self.cfg.pos_grid:
            raise ValueError(f"the rotary table is for a {self.cfg.pos_grid} grid, not {grid}")
        return block(tokens, rope=self.rotations)
