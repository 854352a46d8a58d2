//! Scoring folders and showing the results.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use ndarray::{Array2, Array3, array, s};
use padcod_data::{Mask, Photo, Size, save_map};
use padcod_metrics::Scores;
use padcod_report::{
    Error, Evaluation, ImageScores, SheetRow, check_csv_path, picture_sheet, score_folders,
    score_prediction,
};
use tempfile::TempDir;

fn left_half() -> Array2<u8> {
    array![[255, 255, 0, 0], [255, 255, 0, 0]]
}

fn score_files(files: &[(&str, Array2<u8>)]) -> padcod_report::Result<Evaluation> {
    let folder = TempDir::new().unwrap();
    for (name, map) in files {
        save_map(folder.path().join(name), map.view()).unwrap();
    }
    score_folders(folder.path().join("pred"), folder.path().join("gt"))
}

#[test]
fn folders_are_paired_by_stem_and_oddities_are_counted() {
    let evaluation = score_files(&[
        ("pred/a spare.png", left_half()),
        ("pred/empty.png", left_half()),
        ("gt/empty.png", Array2::zeros((2, 4))),
        ("pred/large.png", array![[255, 255, 255, 255, 0, 0, 0, 0]]),
        ("gt/large_mask.png", left_half() / 255),
    ])
    .unwrap();
    let errors: Vec<_> = evaluation.per_image.iter().map(|i| (&*i.stem, i.scores.mae)).collect();
    assert_eq!(errors, [("empty", 0.5), ("large", 0.0)]);

    let json = serde_json::to_value(&evaluation).unwrap();
    let expected =
        [("mae", 0.25), ("images", 2.0), ("empty_masks", 1.0), ("resized_predictions", 1.0)];
    for (key, value) in expected {
        assert_eq!(json[key], value, "{key}");
    }
}

#[test]
fn missing_predictions_are_listed_and_nothing_is_scored() {
    let files = ["pred/a.png", "gt/a.png", "gt/b.png", "gt/c.png"].map(|name| (name, left_half()));
    let message = score_files(&files).unwrap_err().to_string();
    assert!(message.contains("b.png") && message.contains("c.png"), "{message}");
}

#[test]
fn nothing_to_report_on_is_an_error() {
    let no_pixels = score_prediction("moth", Array2::zeros((0, 0)).view(), &left_half().into());
    assert!(no_pixels.unwrap_err().to_string().starts_with("cannot score moth"));
    assert!(matches!(Evaluation::new(Vec::new()), Err(Error::NoImages)));
    assert!(matches!(picture_sheet(&[], 8), Err(Error::NoImages)));
}

#[test]
fn stems_stay_text_in_csv() {
    let scores = Scores { s_measure: 1.0, e_mean: 0.5, weighted_f: 0.25, mae: 0.125 };
    let score =
        |stem: &str| ImageScores { stem: stem.into(), scores, empty_mask: false, resized: false };
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("scores.csv");
    Evaluation::new(["=1+1", "a,b"].map(score).into()).unwrap().write_csv(&path).unwrap();
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        "stem,s_measure,e_mean,weighted_f,mae\n\
         '=1+1,1.0,0.5,0.25,0.125\n\
         \"a,b\",1.0,0.5,0.25,0.125\n"
    );
}

#[test]
fn a_csv_replaces_only_an_empty_file_or_an_earlier_table() {
    let scores = Scores { s_measure: 1.0, e_mean: 1.0, weighted_f: 1.0, mae: 0.0 };
    let image = ImageScores { stem: "a".into(), scores, empty_mask: false, resized: false };
    let evaluation = Evaluation::new(vec![image]).unwrap();
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("model.safetensors");
    check_csv_path(&path).unwrap();
    for other in [&b"\xff\0weights"[..], b"stem,size\n"] {
        fs::write(&path, other).unwrap();
        let message = evaluation.write_csv(&path).unwrap_err().to_string();
        assert!(message.contains("model.safetensors") && message.contains("another name"));
        assert_eq!(fs::read(&path).unwrap(), other);
    }
    fs::write(&path, "").unwrap();
    evaluation.write_csv(&path).unwrap();
    evaluation.write_csv(&path).unwrap();
    assert!(matches!(check_csv_path(&folder), Err(Error::NotScores(_))));
}

#[test]
fn a_sheet_shows_photo_truth_and_prediction_in_the_photos_aspect() {
    let photo = Photo::try_from(Array3::from_shape_fn((20, 40, 3), |(.., c)| c as u8)).unwrap();
    let truth = Mask::from(Array2::from_elem((20, 40), 255));
    let prediction = Array2::from_elem((5, 5), 77);
    let row = SheetRow { photo: &photo, truth: &truth, prediction: prediction.view() };

    let sheet = picture_sheet(&[row, row], 16).unwrap();
    assert_eq!(sheet.size(), Size { width: 64, height: 28 });
    let centres = sheet.pixels().slice_move(s![20, 12..;20, ..]);
    assert_eq!(centres, array![[0, 1, 2], [255, 255, 255], [77, 77, 77]]);
}

#[test]
#[ignore = "needs AINet's CAMO maps and their PySODMetrics scores in the folder PADCOD_MAPS"]
fn published_maps_score_as_in_pysodmetrics() {
    let maps = PathBuf::from(std::env::var_os("PADCOD_MAPS").expect("PADCOD_MAPS is not set"));
    let evaluation = score_folders(maps.join("AINet-CAMO"), maps.join("CAMO-masks")).unwrap();
    let mut table = csv::Reader::from_path(maps.join("AINet-CAMO.expected.csv")).unwrap();
    let rows: Vec<HashMap<String, String>> = table.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), evaluation.per_image.len());

    let mut worst = 0.0_f64;
    for (row, image) in rows.iter().zip(&evaluation.per_image) {
        assert_eq!(row["stem"], image.stem);
        for (key, actual) in [
            ("s_measure", image.scores.s_measure),
            ("e_mean", image.scores.e_mean),
            ("weighted_f", image.scores.weighted_f),
            ("mae", image.scores.mae),
        ] {
            let error = (actual - row[key].parse::<f64>().unwrap()).abs();
            assert!(error <= 1e-6, "{key} of {} is off by {error:e}", image.stem);
            worst = worst.max(error);
        }
    }
    println!("worst error over {} images: {worst:e}", rows.len());
}
