//! `padcod data check`.

use std::path::PathBuf;

use anyhow::ensure;
use padcod::data::{Audit, Duplicate, SetAudit, first_of};

use crate::labelled::Object;
use crate::output::Output;

/// The text names this many files of each kind, and the JSON all.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Data sets, or folders of them. Give training and test sets together, to find photos in both
    #[arg(value_name = "DIR", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    object: Object,
}

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let audit = Audit::of(&args.paths, &args.object.choice())?;
    let mut lines: Vec<String> = audit.sets.iter().flat_map(describe).collect();
    for (is_across, what) in [
        (true, "photos with a copy in another set"),
        (false, "photos with a copy in their own set"),
    ] {
        let pair = |Duplicate { photos: [first, second], is_exact, .. }: &Duplicate| {
            format!(
                "{second} {} {first}",
                if *is_exact { "is the same file as" } else { "looks like" }
            )
        };
        let pairs: Vec<_> = audit
            .duplicates
            .iter()
            .filter(|pair| pair.is_across_sets == is_across)
            .map(pair)
            .collect();
        lines.extend(listed("", what, &pairs));
    }
    lines.extend(audit.duplicates.is_empty().then(|| "no photo has a copy".into()));
    output.result(&audit, lines.join("\n"))?;

    let faulty = audit.sets.iter().filter(|set| !set.is_usable()).count();
    ensure!(faulty == 0, "{faulty} of {} sets cannot be used as they are", audit.sets.len());
    Ok(())
}

fn describe(set: &SetAudit) -> Vec<String> {
    let mut lines = vec![format!("{}: {} photos with masks", set.path, set.pairs)];
    lines.extend(set.published.iter().map(|published| format!("  {published}")));
    lines.extend(
        (set.left_out > 0)
            .then(|| format!("  other photos there, not part of the set: {}", set.left_out)),
    );
    let form = |(form, count)| {
        format!(
            "  masks saved as {}: {count}",
            serde_json::json!(form).as_str().unwrap_or_default()
        )
    };
    lines.extend(set.mask_forms.iter().map(form));
    let lists = [
        ("photos whose mask is empty", &set.empty_masks),
        ("photos whose mask has another size", &set.resized_masks),
        ("masks without a photo, left out", &set.masks_without_photo),
        ("FAULT, photos without a mask", &set.photos_without_mask),
        ("FAULT, files that cannot be used", &set.faults),
    ];
    lines.extend(lists.into_iter().flat_map(|(what, items)| listed("  ", what, items)));
    lines
}

fn listed(indent: &str, what: &str, items: &[String]) -> Vec<String> {
    let rest = if items.len() > SHOWN { " (--json lists all)" } else { "" };
    let heading = (!items.is_empty()).then(|| format!("{indent}{what}: {}{rest}", items.len()));
    let shown = first_of(items.iter(), SHOWN).into_iter().map(|item| format!("{indent}  {item}"));
    heading.into_iter().chain(shown).collect()
}
