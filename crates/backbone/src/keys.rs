//! The published layouts of weight files, mapped to a family's own keys.

use candle_core::{Result, Tensor};

use crate::family::OFFSET_TABLE;
use crate::{Family, Tensors};

/// What wraps a trunk's keys: distributed training, transformers' task models, and whole detectors.
const PREFIXES: [&str; 7] =
    ["module.", "vit.", "beit.", "dinov2.", "dinov2_with_registers.", "model.", "backbone."];

/// Top-level parts that a trunk does without: classifiers and final norms, the means of
/// pretraining, Uni-Perceiver's other modalities, and a detector's adapter and heads.
const UNUSED_PARTS: &[&[&str]] = &[
    &["head", "classifier", "pooler", "norm", "fc_norm", "layernorm"],
    &["mask_token", "lm_head", "decoder", "rope_embed"],
    &["token_embed", "prompt_embed", "loss_prepare", "similarity"],
    &["spm", "level_embed", "interactions", "up", "norm1", "norm2", "norm3", "norm4"],
    &["decode_head", "auxiliary_head", "training"],
];
const UNUSED_ENDINGS: [&str; 5] =
    [".mask_token", ".bias_mask", ".k_bias", ".embeddings_type.weight", ".relative_position_index"];

/// Applied in order. Gains all become `gamma_1` and `gamma_2` until the family is known.
const RENAMES: &[(&str, &str)] = &[
    // Uni-Perceiver's authors.
    ("fused_encoder.", ""),
    ("in_proj_", "in_proj."),
    ("video_embed.embeddings.", "visual_embed.patch_embed.proj."),
    ("video_embed.embeddings_st_pos.", "visual_embed.patch_embed."),
    ("video_embed.", "visual_embed."),
    // transformers.
    ("embeddings.patch_embeddings.projection.", "patch_embed.proj."),
    ("embeddings.patch_embeddings.", "patch_embed.proj."),
    ("embeddings.position_embeddings", "pos_embed"),
    ("embeddings.", ""),
    ("encoder.relative_position_bias.", "rel_pos_bias."),
    ("encoder.", ""),
    ("layer.", "blocks."),
    ("relative_position_bias.", ""),
    ("attention.output.dense.", "attn.proj."),
    ("attention.attention.", "attn."),
    ("attention.", "attn."),
    ("q_proj.", "query."),
    ("k_proj.", "key."),
    ("v_proj.", "value."),
    ("o_proj.", "proj."),
    ("intermediate.dense.", "mlp.fc1."),
    ("output.dense.", "mlp.fc2."),
    ("up_proj.", "fc1."),
    ("down_proj.", "fc2."),
    ("layernorm_before.", "norm1."),
    ("layernorm_after.", "norm2."),
    ("lambda_", "gamma_"),
    ("layer_scale1.lambda1", "gamma_1"),
    ("layer_scale2.lambda1", "gamma_2"),
    // Meta's DINOs, timm and ViT-Adapter.
    ("register_tokens", "reg_token"),
    ("storage_tokens", "reg_token"),
    ("ls1.gamma", "gamma_1"),
    ("ls2.gamma", "gamma_2"),
    ("gamma1", "gamma_1"),
    ("gamma2", "gamma_2"),
];

/// A file's key in the spelling that all layouts share, unless a trunk has no use for it.
pub fn common_key(key: &str) -> Option<String> {
    let key = PREFIXES.iter().fold(key, |key, prefix| key.strip_prefix(prefix).unwrap_or(key));
    let part = key.split('.').next().unwrap_or_default();
    let is_unused = UNUSED_PARTS.iter().any(|parts| parts.contains(&part))
        || UNUSED_ENDINGS.iter().any(|ending| key.ends_with(ending));
    (!is_unused)
        .then(|| RENAMES.iter().fold(key.into(), |key: String, (old, new)| key.replace(old, new)))
}

/// Tells the family from tensors under [common keys](common_key), and gives them its form.
pub fn translate(mut tensors: Tensors) -> Result<(Family, Tensors)> {
    // Its other axes could be of any length, since the file need hold nothing for them.
    if let Some((key, _)) = tensors.iter().find(|(_, tensor)| tensor.dims().contains(&0)) {
        return Err(candle_core::Error::msg(format!("`{key}` is empty")));
    }
    let family = recognise(&tensors);
    let blocks: Vec<String> = (0..)
        .map(|index| format!("blocks.{index}."))
        .take_while(|block| tensors.contains_key(&format!("{block}norm1.weight")))
        .collect();
    let shared_table = tensors.remove("rel_pos_bias.relative_position_bias_table");
    for block in &blocks {
        pack_attention(&mut tensors, &format!("{block}attn."), family)?;
        if let Some(table) = &shared_table {
            tensors.entry(format!("{block}{OFFSET_TABLE}")).or_insert(table.clone());
        }
    }
    settle_class_row(&mut tensors, family)?;
    if !family.traits().class_token {
        tensors.remove("cls_token");
    }
    let [first, second] = family.traits().keys.gains;
    let renamed = |(key, tensor): (String, Tensor)| {
        (key.replace("gamma_1", first).replace("gamma_2", second), tensor)
    };
    Ok((family, tensors.into_iter().map(renamed).collect()))
}

fn recognise(tensors: &Tensors) -> Family {
    let has = |part: &str| tensors.keys().any(|key| key.contains(part));
    let patch = tensors.get("patch_embed.proj.weight").and_then(|weight| weight.dims().last());
    if has("visual_embed.") {
        Family::UniPerceiver
    } else if has("relative_position_bias_table") {
        Family::Beit
    } else if has("reg_token") && !has("pos_embed") {
        Family::Dinov3
    } else if has("reg_token") || (patch == Some(&14) && has("gamma_1") && has_class_row(tensors)) {
        Family::Dinov2
    } else {
        Family::Vit
    }
}

/// Joins separate queries, keys and values, and stores their bias as the family does.
fn pack_attention(tensors: &mut Tensors, attention: &str, family: Family) -> Result<()> {
    let key = |name: &str| format!("{attention}{name}");
    for kind in ["weight", "bias"] {
        let keys = ["query", "key", "value"].map(|part| key(&format!("{part}.{kind}")));
        if keys.iter().all(|key| tensors.contains_key(key)) {
            let parts: Vec<Tensor> = keys.iter().filter_map(|key| tensors.remove(key)).collect();
            tensors.insert(key(&format!("qkv.{kind}")), Tensor::cat(&parts, 0)?);
        }
    }
    if family.traits().split_bias {
        let packed = tensors.remove(&key("qkv.bias")).map(|bias| bias.chunk(3, 0)).transpose()?;
        for (part, theirs, ours) in [(0, "query.bias", "q_bias"), (2, "value.bias", "v_bias")] {
            let in_packed = packed.as_ref().and_then(|parts| parts.get(part).cloned());
            let bias = tensors.remove(&key(theirs)).or(in_packed);
            tensors.extend(bias.map(|bias| (key(ours), bias)));
        }
    }
    Ok(())
}

fn has_class_row(tensors: &Tensors) -> bool {
    let rows = tensors.get("pos_embed").and_then(|table| table.dim(1).ok());
    rows.is_some_and(|rows| rows == rows.isqrt().pow(2) + 1)
}

/// The position table has a first row for the class token exactly if there are no registers.
fn settle_class_row(tensors: &mut Tensors, family: Family) -> Result<()> {
    let Some(table) = tensors.get("pos_embed").cloned() else { return Ok(()) };
    let settled = match (has_class_row(tensors), tensors.contains_key("reg_token")) {
        (true, true) => {
            if let Some(token) = tensors.get_mut("cls_token") {
                *token = (&*token + table.narrow(1, 0, 1)?)?;
            }
            table.narrow(1, 1, table.dim(1)? - 1)?
        }
        (false, false) if family == Family::Vit => table.pad_with_zeros(1, 1, 0)?,
        _ => table,
    };
    tensors.insert("pos_embed".into(), settled);
    Ok(())
}
