"""Translation of the Uni-Perceiver authors' checkpoints into the trunk's names."""

from torch import Tensor

_RENAMES = (  # applied in order
    ("fused_encoder.layers.", "layers."),
    ("self_attn.in_proj_", "self_attn.in_proj."),
    ("video_embed.embeddings.", "visual_embed.patch_embed.proj."),
    ("video_embed.embeddings_st_pos.", "visual_embed.patch_embed."),
    ("video_embed.", "visual_embed."),
)


def is_unconverted(state: dict[str, Tensor]) -> bool:
    return any(key.startswith("fused_encoder.") for key in state)


def from_unconverted(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename the tensors, and leave out the text embedding and the task heads."""
    out = {}
    for key, tensor in state.items():
        if key.startswith(("fused_encoder.", "video_embed.")):
            for old, new in _RENAMES:
                key = key.replace(old, new)
            out[key] = tensor
    return out
