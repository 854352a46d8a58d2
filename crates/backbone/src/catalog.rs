//! The weight sets that padcod knows by name.

use serde::Serialize;

use crate::Backbone::{self, *};
use crate::Normalisation::{self, Half, Imagenet};

/// A named set of pretrained weights.
#[derive(Debug, Serialize)]
pub struct WeightSet {
    #[serde(skip)]
    pub(crate) backbone: Backbone,
    /// Its name on the command line and in recipes.
    pub name: &'static str,
    /// Its repository on the Hugging Face hub, or else the address of its file.
    pub source: &'static str,
    /// What it was pretrained with.
    pub normalisation: Normalisation,
    /// Its licence.
    pub licence: &'static str,
    /// The BLAKE3 hash of its file, by which a local copy is recognised.
    #[serde(skip)]
    pub(crate) hash: Option<&'static str>,
}

impl WeightSet {
    /// Every named set.
    pub const ALL: &[Self] = &[
        set(DeitTiny, "deit-tiny", Imagenet)
            .from("timm/deit_tiny_patch16_224.fb_in1k")
            .hashed("ce98d98a0da5635e83a8f847b2f3a0f067d8fc3ba3c55753a19a90604cdd28b3"),
        set(DeitSmall, "deit-small", Imagenet)
            .from("timm/deit_small_patch16_224.fb_in1k")
            .hashed("43db8e74dec7fdcd21088369fdf6661a6720ba23062bc8cada35dcb13f63dee6"),
        set(DeitBase, "deit-base", Imagenet)
            .from("timm/deit_base_patch16_224.fb_in1k"),
        set(AugregTiny, "augreg-tiny", Half)
            .from("timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k")
            .hashed("c4b4b7c2ec185d0618e6add8c919c21b89b16946f051b5183e9f4aae5c690109"),
        set(AugregSmall, "augreg-small", Half)
            .from("timm/vit_small_patch16_224.augreg_in21k_ft_in1k")
            .hashed("e8008a284ce3c535ec32f24adfcf07425e09a910cdb420999c8ee7777ed93536"),
        set(AugregBase, "augreg-base", Half)
            .from("timm/vit_base_patch16_384.augreg_in21k_ft_in1k"),
        set(AugregLarge, "augreg-large", Half)
            .from("timm/vit_large_patch16_384.augreg_in21k_ft_in1k"),
        set(BeitBase, "beit-base", Half)
            .from("timm/beit_base_patch16_224.in22k_ft_in22k"),
        set(BeitLarge, "beit-large", Half)
            .from("timm/beit_large_patch16_224.in22k_ft_in22k"),
        set(UniPerceiverBase, "uniperceiver-base", Imagenet)
            .from("https://github.com/czczup/ViT-Adapter/releases/download/v0.3.1/uni-perceiver-base-L12-H768-224size-torch-pretrained_converted.pth"),
        set(UniPerceiverLarge, "uniperceiver-large", Imagenet)
            .from("https://github.com/czczup/ViT-Adapter/releases/download/v0.3.1/uni-perceiver-large-L24-H1024-224size-pretrained_converted.pth"),
        set(Dinov2Small, "dinov2-small", Imagenet)
            .from("timm/vit_small_patch14_dinov2.lvd142m")
            .hashed("800829387376f4ccf78d564e6fe29fee247f93491ddb9e87dbee2653d61917ed"),
        set(Dinov2Base, "dinov2-base", Imagenet)
            .from("timm/vit_base_patch14_dinov2.lvd142m"),
        set(Dinov2Large, "dinov2-large", Imagenet)
            .from("timm/vit_large_patch14_dinov2.lvd142m"),
        set(Dinov2SmallReg, "dinov2-small-reg", Imagenet)
            .from("timm/vit_small_patch14_reg4_dinov2.lvd142m")
            .hashed("cf81fbb16e84864958b3e12022fa37d3ed9b760e92b61ece20f1ec9b237f9696"),
        set(Dinov2BaseReg, "dinov2-base-reg", Imagenet)
            .from("timm/vit_base_patch14_reg4_dinov2.lvd142m")
            .hashed("a12326fb2b25439fb3bbbac9eb5b404d4ae81fed46f7a6802acaed110f818fc1"),
        set(Dinov2LargeReg, "dinov2-large-reg", Imagenet)
            .from("timm/vit_large_patch14_reg4_dinov2.lvd142m"),
        set(Dinov3Small, "dinov3-small", Imagenet)
            .from("timm/vit_small_patch16_dinov3.lvd1689m")
            .under("DINOv3 License"),
        set(Dinov3Base, "dinov3-base", Imagenet)
            .from("timm/vit_base_patch16_dinov3.lvd1689m")
            .under("DINOv3 License"),
        set(Dinov3Large, "dinov3-large", Imagenet)
            .from("timm/vit_large_patch16_dinov3.lvd1689m")
            .under("DINOv3 License"),
    ];

    const fn from(mut self, source: &'static str) -> Self {
        self.source = source;
        self
    }

    const fn under(mut self, licence: &'static str) -> Self {
        self.licence = licence;
        self
    }

    const fn hashed(mut self, hash: &'static str) -> Self {
        self.hash = Some(hash);
        self
    }
}

const fn set(backbone: Backbone, name: &'static str, normalisation: Normalisation) -> WeightSet {
    WeightSet { backbone, name, source: "", normalisation, licence: "Apache-2.0", hash: None }
}
