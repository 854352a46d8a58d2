//! From pixels to tokens: patches, absolute positions, and the tokens that go ahead of them.

use padcod_ops::{
    Context, Filter, Grid, Init, LayerNorm, Param, ParamBuilder, PatchEmbedding, Result, Value,
    add, concat, resample, resize,
};

use crate::family::Positions;
use crate::{Family, STRIDE, Tokens, TrunkConfig};

/// Uni-Perceiver has positions for videos this long, and sees a photo as the first frame.
const FRAMES: usize = 8;

pub struct Embedding {
    patches: PatchEmbedding,
    positions: Option<(Param, Filter)>,
    frames: Option<(Param, LayerNorm)>,
    class_token: Option<Param>,
    registers: Option<Param>,
    config: TrunkConfig,
}

impl Embedding {
    pub fn new(config: &TrunkConfig, vb: &ParamBuilder) -> Self {
        let TrunkConfig { family, width, patch, registers, .. } = *config;
        let (traits, is_video) = (family.traits(), family == Family::UniPerceiver);
        let table = |key: &str, dims: &[usize]| vb.param(key, dims, Init::Normal(0.02));
        let dims = [1, config.class_rows() + config.position_grid.cells(), width];
        Self {
            patches: PatchEmbedding::new(3, width, patch, &vb.pp(traits.keys.patches)),
            positions: match traits.positions {
                Positions::Absolute(filter) => {
                    Some((table(traits.keys.positions, &dims[usize::from(is_video)..]), filter))
                }
                _ => None,
            },
            frames: is_video.then(|| {
                let times =
                    table("visual_embed.patch_embed.temporal_pos_embed.weight", &[FRAMES, width]);
                (
                    times,
                    LayerNorm::new(width, traits.norm_eps, &vb.pp("visual_embed.embeddings_norm")),
                )
            }),
            class_token: traits.class_token.then(|| table("cls_token", &[1, 1, width])),
            registers: (traits.class_token && registers > 0)
                .then(|| table("reg_token", &[1, registers, width])),
            config: config.clone(),
        }
    }

    pub fn forward(&self, cx: &Context, image: &Value) -> Result<Tokens> {
        let grid = image.grid()?.strided(STRIDE);
        let mut patches = match self.config.patch {
            STRIDE => self.patches.forward(cx, image)?,
            side => self
                .patches
                .forward(cx, &resize(cx, image, Grid::new(side * grid.rows, side * grid.cols))?)?,
        };
        if let Some((table, filter)) = &self.positions {
            patches = add(cx, &patches, &self.positions_on(cx, table, *filter, grid)?)?;
        }
        if let Some((times, norm)) = &self.frames {
            patches = norm.forward(cx, &add(cx, &patches, &times.narrow(0, 0, 1)?)?)?;
        }
        let for_batch = |tokens: Value| {
            tokens.broadcast(&[image.dims()[0], tokens.dims()[1], self.config.width])
        };
        Ok(Tokens { patches, leading: self.leading(cx)?.map(for_batch).transpose()?, grid })
    }

    /// (1, cells, width).
    fn positions_on(
        &self,
        cx: &Context,
        table: &Value,
        filter: Filter,
        grid: Grid,
    ) -> Result<Value> {
        let stored = self.config.position_grid;
        cx.derived(&format!("positions on {grid:?}"), &[table], || {
            let rows =
                table.narrow(table.dims().len() - 2, self.config.class_rows(), stored.cells())?;
            let map = rows.dense(cx)?.reshape(&[1, stored.rows, stored.cols, self.config.width])?;
            resample(cx, &map, filter, grid)?.to_tokens()
        })
    }

    /// (1, tokens, width).
    fn leading(&self, cx: &Context) -> Result<Option<Value>> {
        let Some(class) = &self.class_token else { return Ok(None) };
        Ok(Some(match (&self.registers, &self.positions) {
            (Some(registers), _) => concat(cx, [class, registers], 1)?,
            (None, Some((table, _))) => add(cx, class, &table.narrow(1, 0, 1)?)?,
            (None, None) => Value::clone(class),
        }))
    }
}
