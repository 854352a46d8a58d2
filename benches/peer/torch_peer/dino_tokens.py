"""Write the patch tokens that timm computes with a pretrained DINO trunk, in float32.

input0, input1    (1, 3, 256, 256) and (1, 3, 192, 320), already normalised
tokens0, tokens1  (1, patches, D) after the last block, before the final norm
"""

import argparse
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from .config import PATCH
from .ops import resize
from .randomise import random_batch


def fit_to_patches(image: Tensor, patch: int) -> Tensor:
    """Resize an image so that a trunk with this patch size gets the adapter's grid."""
    return resize(image, [side // PATCH * patch for side in image.shape[-2:]])


@torch.no_grad()
def patch_tokens(trunk: nn.Module, image: Tensor) -> Tensor:
    """Run a timm model, whose final norm this removes, and drop its class and register tokens."""
    trunk.norm = nn.Identity()
    tokens = trunk.eval().forward_features(fit_to_patches(image, trunk.patch_embed.patch_size[0]))
    return tokens[:, trunk.num_prefix_tokens :].contiguous()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--backbone", required=True, help="timm/NAME")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    trunk = timm.create_model(f"hf-hub:{args.backbone}", pretrained=True, dynamic_img_size=True)
    rng = torch.Generator().manual_seed(0)
    tensors: dict[str, Tensor] = {}
    for index, size in enumerate([(256, 256), (192, 320)]):
        image, _ = random_batch(1, size, rng)
        tensors |= {f"input{index}": image, f"tokens{index}": patch_tokens(trunk, image)}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, args.out)


if __name__ == "__main__":
    main()
