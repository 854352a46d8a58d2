//! Choosing and declaring a head.

use padcod_ops::{Error, ParamBuilder, Result};
use serde::{Deserialize, Serialize};

use crate::danet::DaNet;
use crate::deeplab::{DeepLabV3, DeepLabV3Plus};
use crate::fcn::{Fcn, WithAuxiliary};
use crate::pspnet::PspNet;
use crate::segformer::SegFormer;
use crate::semantic_fpn::SemanticFpn;
use crate::upernet::UperNet;
use crate::{CustomHead, Decoder};

/// The kinds of head.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Head {
    /// Pooled context, a top-down pyramid and one fusion: the paper's head.
    UperNet,
    /// Three convolutions on the coarsest map.
    Fcn,
    /// Pooled context on the coarsest map.
    PspNet,
    /// Dilated convolutions on the coarsest map.
    DeepLabV3,
    /// The same in separable form, joined with the finest map.
    #[serde(rename = "deeplabv3-plus")]
    DeepLabV3Plus,
    /// A feature pyramid whose levels are enlarged step by step and summed.
    #[serde(rename = "semantic-fpn")]
    SemanticFpn,
    /// Only 1x1 convolutions, over all levels.
    SegFormer,
    /// Attention among the cells and among the channels of the coarsest map.
    DaNet,
    /// A [user's own](CustomHead).
    Custom,
}

impl Head {
    /// Every built-in head.
    pub const ALL: &[Self] = &[
        Self::UperNet,
        Self::Fcn,
        Self::PspNet,
        Self::DeepLabV3,
        Self::DeepLabV3Plus,
        Self::SemanticFpn,
        Self::SegFormer,
        Self::DaNet,
    ];

    /// Its width as published.
    pub const fn published_channels(self) -> usize {
        match self {
            Self::SemanticFpn => 128,
            Self::SegFormer => 256,
            _ => 512,
        }
    }
}

/// The kind and size of a head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeadConfig {
    /// Which head.
    pub kind: Head,
    /// Its inner width.
    pub channels: usize,
    /// The share of channels dropped ahead of the classifier in training.
    pub dropout: f32,
    /// Whether training also scores a small head on the map at stride 16.
    pub auxiliary: bool,
    /// The code of a [`Head::Custom`], which no file holds.
    #[serde(skip)]
    pub custom: Option<CustomHead>,
}

impl HeadConfig {
    /// A head at its published size.
    pub fn of(kind: Head) -> Self {
        Self {
            kind,
            channels: kind.published_channels(),
            dropout: 0.1,
            auxiliary: false,
            custom: None,
        }
    }

    /// Which feature levels it reads, from the finest.
    pub fn levels(&self) -> [bool; 4] {
        let mut levels = match (self.kind, &self.custom) {
            (Head::Custom, Some(custom)) => custom.levels,
            (Head::UperNet | Head::SemanticFpn | Head::SegFormer | Head::Custom, _) => [true; 4],
            (kind, _) => [kind == Head::DeepLabV3Plus, false, false, true],
        };
        levels[2] |= self.auxiliary;
        levels
    }

    /// Declares the head under `decode_head` and any auxiliary one under `auxiliary_head`, for
    /// features that are `width` channels wide.
    pub fn build(&self, width: usize, root: &ParamBuilder) -> Result<Box<dyn Decoder>> {
        let vb = &root.pp("decode_head");
        let head: Box<dyn Decoder> = match (self.kind, &self.custom) {
            (Head::UperNet, _) => Box::new(UperNet::new(self, width, vb)),
            (Head::Fcn, _) => Box::new(Fcn::new(self, width, vb)),
            (Head::PspNet, _) => Box::new(PspNet::new(self, width, vb)),
            (Head::DeepLabV3, _) => Box::new(DeepLabV3::new(self, width, vb)),
            (Head::DeepLabV3Plus, _) => Box::new(DeepLabV3Plus::new(self, width, vb)),
            (Head::SemanticFpn, _) => Box::new(SemanticFpn::new(self, width, vb)),
            (Head::SegFormer, _) => Box::new(SegFormer::new(self, width, vb)),
            (Head::DaNet, _) => Box::new(DaNet::new(self, width, vb)),
            (Head::Custom, Some(custom)) => Box::new(custom.declare(width, vb)?),
            (Head::Custom, None) => {
                let reason = "this model has a custom head, so only a program with that head's code \
                              can use it; give the head to the builder, or in `LoadOptions`";
                return Err(Error::Unsupported(reason.into()));
            }
        };
        if !self.auxiliary {
            return Ok(head);
        }
        Ok(Box::new(WithAuxiliary::new(head, self, width, &root.pp("auxiliary_head"))))
    }
}
