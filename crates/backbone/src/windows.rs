//! Attention within square windows, whose cost grows with the image's area and not with its square.

use padcod_ops::{Context, Filter, Grid, Result, Value, concat, pad, resample};

/// Runs `mix` on each window of tokens (batch, tokens, width), the last of which are the cells of
/// `grid`. The grid is padded with zeros below and to the right, and they are not masked.
///
/// Each window gets a copy of the tokens ahead of the cells, and those become the copies' mean.
pub fn in_windows(
    cx: &Context,
    xs: &Value,
    grid: Grid,
    side: usize,
    mix: impl Fn(&Value) -> Result<Value>,
) -> Result<Value> {
    let (batch, leading, width) = (xs.dims()[0], xs.dims()[1] - grid.cells(), xs.dims()[2]);
    let tiles = Tiles { batch, grid, side, across: grid.strided(side) };
    let windows = tiles.cut(cx, &xs.narrow(1, leading, grid.cells())?)?;
    if leading == 0 {
        return tiles.join(cx, &mix(&windows)?);
    }
    let count = tiles.across.cells();
    let copies = xs.narrow(1, 0, leading)?.dense(cx)?.reshape(&[batch, 1, leading * width])?;
    let copies = copies.broadcast(&[batch, count, leading * width])?.dense(cx)?;
    let mixed =
        mix(&concat(cx, [&copies.reshape(&[batch * count, leading, width])?, &windows], 1)?)?;

    let width = mixed.dims()[2];
    let copies =
        mixed.narrow(1, 0, leading)?.dense(cx)?.reshape(&[batch, count, 1, leading * width])?;
    let mean = resample(cx, &copies, Filter::Average, Grid::new(1, 1))?;
    let cells = tiles.join(cx, &mixed.narrow(1, leading, side * side)?.dense(cx)?)?;
    concat(cx, [&mean.reshape(&[batch, leading, width])?, &cells], 1)
}

#[derive(Clone, Copy)]
struct Tiles {
    batch: usize,
    grid: Grid,
    side: usize,
    /// The windows of one sample.
    across: Grid,
}

impl Tiles {
    /// (batch, cells, width) to (windows, side², width).
    fn cut(&self, cx: &Context, cells: &Value) -> Result<Value> {
        let (Self { batch, grid, side, across }, width) = (*self, cells.dims()[2]);
        let padded = [batch, across.rows * side, across.cols * side, width];
        let lines = pad(cx, &cells.to_map(grid)?, &padded)?;
        let lines = lines.reshape(&[batch * across.rows, side, across.cols, side * width])?;
        lines.permute(&[0, 2, 1, 3])?.dense(cx)?.reshape(&[
            batch * across.cells(),
            side * side,
            width,
        ])
    }

    /// The way back.
    fn join(&self, cx: &Context, windows: &Value) -> Result<Value> {
        let (Self { batch, grid, side, across }, width) = (*self, windows.dims()[2]);
        let lines = windows.reshape(&[batch * across.rows, across.cols, side, side * width])?;
        let padded = lines.permute(&[0, 2, 1, 3])?.dense(cx)?;
        let padded = padded.reshape(&[batch, across.rows * side, across.cols * side, width])?;
        padded.narrow(1, 0, grid.rows)?.narrow(2, 0, grid.cols)?.dense(cx)?.to_tokens()
    }
}
