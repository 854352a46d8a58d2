//! `padcod list`.

use std::fmt::Write;

use padcod::studies::Grid;
use padcod::{Head, Recipe, WeightSet};
use serde_json::json;

use crate::output::Output;

pub fn run(output: Output) -> anyhow::Result<()> {
    let heads: Vec<_> = Head::ALL.iter().map(|head| json!({ "name": head })).collect();
    let mut text = String::from("backbones");
    for WeightSet { name, source, licence, .. } in WeightSet::ALL {
        write!(text, "\n  {name:<20}{source} ({licence})")?;
    }
    text += "\nheads";
    for head in &heads {
        write!(text, "\n  {}", head["name"].as_str().unwrap_or_default())?;
    }
    text += "\nrecipes";
    for recipe in Recipe::NAMED {
        write!(text, "\n  {:<20}{}", recipe.name, recipe.description)?;
    }
    text += "\ngrids";
    for grid in Grid::NAMED {
        write!(text, "\n  {:<20}{}", grid.name, grid.description)?;
    }
    output.result(
        json!({ "backbones": WeightSet::ALL, "heads": heads, "recipes": Recipe::NAMED, "grids": Grid::NAMED }),
        text,
    )
}
